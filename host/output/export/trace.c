// Lays a recording's slices and stalls out on tracks: one for each CPU, and in each tenant's group
// those of its threads.
#include "host/analysis/views.h"
#include "host/output/export/export.h"
#include "host/output/export/trace_events.h"

#include <inttypes.h>

extern const char trace_slices_sql[];

// The columns of trace_slices.sql.
enum {
    TENANT,
    TENANT_KEY,
    VCPU,
    HOST_TID,
    THREAD_NAME,
    BEGAN_NS,
    DURATION_NS,
    STATE,
    REASON,
    CPU,
    IS_ON_CPUS,
    HAS_TRACKS,
    MAY_CONTINUE,
};

// Readers show a track's number, and sort by it. It is a TID or a CPU's number plus one of these,
// which no TID reaches.
typedef enum {
    TRACK_STATES = 0,
    TRACK_EXITS = 10000000,
    TRACK_STALLS = 20000000,
    TRACK_CPU = 30000000,
} TrackKind;

typedef struct {
    const char *tenant; // NULL for the idle task
    const char *tenant_key;
    Figure vcpu;
    Figure host_tid;
    const char *name;
} TracedThread;

enum {
    MAX_LABEL_BYTES = 512,
};

static const char *text_at(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

static Figure figure_at(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? UNKNOWN
                                                           : sqlite3_column_int64(row, column);
}

static void write_label(char label[MAX_LABEL_BYTES], const char *before, const TracedThread *thread,
                        const char *after)
{
    const char *gap = *before ? ": " : "";
    if (thread->vcpu != UNKNOWN)
        g_snprintf(label, MAX_LABEL_BYTES, "%s%svCPU %" PRId64 "%s", before, gap, thread->vcpu,
                   after);
    else if (thread->name)
        g_snprintf(label, MAX_LABEL_BYTES, "%s%s%s%s", before, gap, thread->name, after);
    else
        g_snprintf(label, MAX_LABEL_BYTES, "%s%sthread %" PRId64 "%s", before, gap,
                   thread->host_tid, after);
}

static Track *find_thread_track(TraceEvents *events, const TracedThread *thread, TrackKind kind)
{
    char label[MAX_LABEL_BYTES];
    write_label(label, "", thread,
                kind == TRACK_EXITS    ? " exits"
                : kind == TRACK_STALLS ? " stalls"
                                       : "");
    return trace_events_track(events, thread->tenant_key ?: "-", thread->tenant ?: "-",
                              kind + (uint32_t)thread->host_tid, label);
}

static void add_to_cpu(TraceEvents *events, const TracedThread *thread, Figure cpu,
                       TrackSlice slice)
{
    char label[MAX_LABEL_BYTES];
    g_snprintf(label, sizeof label, "CPU %" PRId64, cpu);
    Track *track = trace_events_track(events, "", "CPUs", TRACK_CPU + (uint32_t)cpu, label);

    g_autoptr(GString) details = g_string_new(NULL);
    details_add_text(details, "tenant", thread->tenant);
    details_add_text(details, "tenant_key", thread->tenant_key);
    details_add_number(details, "host_tid", thread->host_tid);
    write_label(label, thread->tenant ?: "", thread, "");
    bool is_idle = thread->host_tid == UNKNOWN;
    slice.name = is_idle ? "idle" : label;
    slice.category = is_idle ? "idle" : "cpu";
    slice.details = details;
    track_add(track, &slice);
}

static void add_to_vcpu(TraceEvents *events, const TracedThread *thread, sqlite3_stmt *row,
                        TrackSlice slice)
{
    const char *reason = text_at(row, REASON);
    g_autoptr(GString) details = g_string_new(NULL);
    details_add_number(details, "cpu", reason ? UNKNOWN : figure_at(row, CPU));
    slice.name = reason ?: text_at(row, STATE) ?: "-";
    slice.category = reason ? "exit" : "state";
    slice.details = details;
    track_add(find_thread_track(events, thread, reason ? TRACK_EXITS : TRACK_STATES), &slice);
}

static void add_slice(TraceEvents *events, sqlite3_stmt *row)
{
    TracedThread thread = { text_at(row, TENANT), text_at(row, TENANT_KEY), figure_at(row, VCPU),
                            figure_at(row, HOST_TID), text_at(row, THREAD_NAME) };
    TrackSlice slice = { .start_ns = figure_at(row, BEGAN_NS),
                         .duration_ns = figure_at(row, DURATION_NS),
                         .may_continue = sqlite3_column_int(row, MAY_CONTINUE) };
    if (sqlite3_column_int(row, IS_ON_CPUS))
        add_to_cpu(events, &thread, figure_at(row, CPU), slice);
    if (sqlite3_column_int(row, HAS_TRACKS))
        add_to_vcpu(events, &thread, row, slice);
}

static void add_stall(TraceEvents *events, const Table *stalls, size_t row)
{
    TracedThread thread = { table_text(stalls, row, "tenant"),
                            table_text(stalls, row, "tenant_key"),
                            table_figure(stalls, row, "vcpu"),
                            table_figure(stalls, row, "host_tid") };
    g_autoptr(GString) details = g_string_new(NULL);
    for (const char *const *column = COLUMNS("cause", "culprit", "process", "function"); *column;
         column++)
        details_add_text(details, *column, table_text(stalls, row, *column));
    Figure start_ns = table_figure(stalls, row, "start_ns");
    if (table_clock(stalls).started_ns >= 0)
        details_add_text(details, "began", wall_clock_spell(table_clock(stalls), start_ns, 3).text);
    const char *cause = table_text(stalls, row, "cause");
    bool cause_is_culprit = g_strv_contains(COLUMNS("host", "self"), cause);
    const char *culprit = table_text(stalls, row, cause_is_culprit ? "process" : "culprit");
    g_autofree char *name = g_strjoin(": ", cause, culprit, NULL);
    track_add(find_thread_track(events, &thread, TRACK_STALLS),
              &(TrackSlice){ name, "stall", start_ns, table_figure(stalls, row, "duration_ns"),
                             details });
}

static bool refuse_as_empty(Recording *recording, GError **error)
{
    g_autofree char *kept = recording_meta_text(recording, "slices");
    if (g_strcmp0(kept, "stalls") == 0)
        g_set_error(error, ANALYSIS_ERROR, 0,
                    "there is no timeline here: it is kept only around stalls of 20 ms or more" HINT
                    "for all switches, export the file that `perf sched record` makes");
    else if (kept)
        g_set_error(error, ANALYSIS_ERROR, 0, "no thread ran in this part of the trace");
    else
        g_set_error(error, ANALYSIS_ERROR, 0,
                    "the recording has no timeline of switches" HINT
                    "record again, with BPF, or export a trace that has sched:sched_switch on all "
                    "CPUs");
    return false;
}

bool export_trace(FILE *out, Analysis *analysis, GError **error)
{
    Recording *recording = analysis_recording(analysis);
    g_autoptr(Table) stalls = view_table(analysis, "stalls", error);
    if (!stalls)
        return false;
    if (!table_length(stalls) && !analysis_has_row(analysis, "SELECT 1 FROM slice_over_time"))
        return refuse_as_empty(recording, error);
    g_autoptr(sqlite3_stmt) row = recording_query(recording, trace_slices_sql, NULL, 0, error);
    if (!row)
        return false;

    g_autoptr(TraceEvents) events = trace_events_begin(out);
    GError *fault = NULL;
    while (recording_next(recording, row, &fault))
        add_slice(events, row);
    for (size_t i = 0; i < table_length(stalls); i++)
        add_stall(events, stalls, i);
    return ended_without(fault, error);
}
