#include "host/import/trace_accesses.h"

#include "host/ledger/access_sums.h"
#include "host/recording/tally.h"

typedef struct {
    Tally *rows;      // of AccessRow, with no tenant
    AccessRow latest; // of the exit being handled; its count is 0 if there is none
} ThreadAccesses;

struct TraceAccesses {
    Writer *writer;
    TraceThreads *threads;
    AccessSums *sums;
    GHashTable *by_tid;
    bool has_times;
};

static void thread_accesses_free(void *data)
{
    ThreadAccesses *own = data;
    tally_free(own->rows);
    g_free(own);
}

TraceAccesses *trace_accesses_new(Writer *writer, TraceThreads *threads)
{
    TraceAccesses *accesses = g_new(TraceAccesses, 1);
    *accesses = (TraceAccesses){ writer, threads, access_sums_new(writer),
                                 g_hash_table_new_full(NULL, NULL, NULL, thread_accesses_free) };
    return accesses;
}

void trace_accesses_free(TraceAccesses *accesses)
{
    access_sums_free(accesses->sums);
    g_hash_table_unref(accesses->by_tid);
    g_free(accesses);
}

static ThreadAccesses *find(const TraceAccesses *accesses, const KnownThread *thread)
{
    return g_hash_table_lookup(accesses->by_tid, GINT_TO_POINTER(thread->id.tid));
}

void trace_accesses_add(TraceAccesses *accesses, const KnownThread *thread,
                        const TraceAccess *access)
{
    ThreadAccesses *own = find(accesses, thread);
    if (!own) {
        own = g_new(ThreadAccesses, 1);
        *own = (ThreadAccesses){ tally_new(series_get(SERIES_ACCESS)) };
        g_hash_table_insert(accesses->by_tid, GINT_TO_POINTER(thread->id.tid), own);
        writer_set_meta(accesses->writer, field_figure("knows_devices", 1));
    }
    own->latest = (AccessRow){ .access = access_sums_name(accesses->sums, access->kind),
                               .reason = writer_name(accesses->writer, thread->open_exit),
                               .address = MAX((int64_t)access->address, UNKNOWN),
                               .count = 1,
                               .handling_ns = UNKNOWN };
    tally_add(own->rows, (const int64_t *)&own->latest);
}

void trace_accesses_end_exit(TraceAccesses *accesses, const KnownThread *thread, Figure handling_ns)
{
    ThreadAccesses *own = find(accesses, thread);
    if (!own || !own->latest.count)
        return;
    own->latest.count = 0;
    own->latest.handling_ns = handling_ns;
    tally_add(own->rows, (const int64_t *)&own->latest);
}

static void hand_over(TraceAccesses *accesses, ThreadAccesses *own, KnownThread *thread)
{
    for (size_t i = 0; i < tally_count(own->rows); i++) {
        AccessRow row = *(const AccessRow *)tally_row(own->rows, i);
        row.tenant = thread ? trace_threads_owner(accesses->threads, thread)->tenant : HOST_TENANT;
        if (!accesses->has_times)
            row.handling_ns = UNKNOWN;
        access_sums_add(accesses->sums, &row);
    }
    tally_clear(own->rows);
}

void trace_accesses_end_thread(TraceAccesses *accesses, KnownThread *thread)
{
    ThreadAccesses *own = find(accesses, thread);
    if (!own)
        return;
    accesses->has_times = true; // only a trace with switches shows this
    hand_over(accesses, own, thread);
    g_hash_table_remove(accesses->by_tid, GINT_TO_POINTER(thread->id.tid));
}

// Returns whether the thread has nothing left.
static gboolean flush_thread(void *tid, void *value, void *data)
{
    TraceAccesses *accesses = data;
    ThreadAccesses *own = value;
    hand_over(accesses, own, trace_threads_find(accesses->threads, GPOINTER_TO_INT(tid)));
    return !own->latest.count;
}

void trace_accesses_flush(TraceAccesses *accesses, bool has_times)
{
    accesses->has_times = has_times;
    g_hash_table_foreach_remove(accesses->by_tid, flush_thread, accesses);
    access_sums_flush(accesses->sums);
}
