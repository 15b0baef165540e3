#include "host/resolve/interpreter_search.h"

#include "symbols/error.h"

enum {
    MIN_INTERPRETER_BYTES = 1 << 20 // spares the child most of a host's files
};

typedef struct {
    Naming *naming;
    Backing *backing; // holds the path
    FoundInterpreter found;
} Report;

bool interpreter_search_file(const Batch *batch, CodeFile *file, int fd)
{
    if (!batch->naming->on_interpreter || file->size < MIN_INTERPRETER_BYTES)
        return true;
    g_autoptr(GError) fault = NULL;
    file->interpreter = symbolizer_find_interpreter(batch->symbolizer, fd, &fault);
    return !g_error_matches(fault, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT);
}

static gboolean deliver(void *data)
{
    g_autofree Report *report = data;
    InterpreterFunc *func = report->naming->on_interpreter;
    if (func)
        func(&report->found, report->naming->interpreter_data);
    naming_unref(report->naming);
    g_atomic_rc_box_release(report->backing);
    return G_SOURCE_REMOVE;
}

void interpreter_report(Naming *naming, const UnwindJob *job, const CodeFile *file,
                        const Region *region)
{
    FoundInterpreter found = { job->tenant, job->keys, file->backing->path, *file->interpreter };
    uint64_t code = found.file.code_offset - region->file_offset;
    int64_t now_us = g_get_monotonic_time();
    if ((found.file.interpreter.kind && code >= region->end - region->start) ||
        now_us < job->space->next_report_us)
        return;
    job->space->next_report_us = now_us + INTERPRETER_REMINDER_SECONDS * G_TIME_SPAN_SECOND;
    found.file.interpreter.runtime += region->start + code;
    Report report = { g_atomic_rc_box_acquire(naming), g_atomic_rc_box_acquire(file->backing),
                      found };
    g_idle_add_full(G_PRIORITY_DEFAULT, deliver, g_memdup2(&report, sizeof report), NULL);
}
