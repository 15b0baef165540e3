#include "host/output/serve/flight_recorder.h"

#include "host/analysis/findings.h"

#include <time.h>

#define LOOK_NS (9 * NS_PER_S)           // the shortest window that we judge
#define MAX_LOOK_GAP_NS (30 * NS_PER_S)  // however costly judging is
#define MARGIN_NS (60 * NS_PER_S)        // kept before and after a finding
#define SAVE_GAP_NS (300 * NS_PER_S)     // between any two findings that are saved
#define REPEAT_GAP_NS (21600 * NS_PER_S) // between two of the same, for the same tenant

enum {
    CPU_SHARE_DIVISOR = 400, // judging should take no more than one part in this many
};

struct FlightRecorder {
    char *folder;
    int64_t max_bytes;
    Rolling *rolling;
    void (*on_save)(const char *path);
    int64_t looked_ns; // up to here
    int64_t next_look_ns;
    int64_t next_save_ns;
    GHashTable *repeats; // when each finding may be saved again, by its code and tenant

    // The latest incident, until the time after it has been saved too.
    char *path;
    char *note;
    Span span;
};

int64_t flight_recorder_reach_ns(void)
{
    return MARGIN_NS + MAX_LOOK_GAP_NS + LOOK_NS + MARGIN_NS;
}

FlightRecorder *flight_recorder_new(const char *folder, int64_t max_bytes, Rolling *rolling,
                                    void (*on_save)(const char *path))
{
    FlightRecorder *recorder = g_new(FlightRecorder, 1);
    *recorder = (FlightRecorder){
        .folder = g_strdup(folder),
        .max_bytes = max_bytes,
        .rolling = rolling,
        .on_save = on_save,
        .next_look_ns = LOOK_NS,
        .repeats = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    return recorder;
}

void flight_recorder_free(FlightRecorder *recorder)
{
    g_hash_table_unref(recorder->repeats);
    g_free(recorder->folder);
    g_free(recorder->path);
    g_free(recorder->note);
    g_free(recorder);
}

static bool save(FlightRecorder *recorder, Recording *recording, GError **error)
{
    return recording_set_window(recording, recorder->span, error) &&
           rolling_extract(recorder->rolling, recording, recorder->note, recorder->path, error) &&
           flight_folder_trim_saved(recorder->folder, recorder->max_bytes, recorder->path, error);
}

static gboolean is_over(G_GNUC_UNUSED void *finding, void *again_ns, void *now_ns)
{
    return GPOINTER_TO_SIZE(again_ns) <= GPOINTER_TO_SIZE(now_ns);
}

static char *finding_key(const Table *findings, size_t row)
{
    return g_strconcat(table_text(findings, row, "code"), " ", table_text(findings, row, "tenant"),
                       NULL);
}

static bool has_news(const FlightRecorder *recorder, const Table *critical)
{
    for (size_t row = 0; row < table_length(critical); row++) {
        g_autofree char *key = finding_key(critical, row);
        if (!g_hash_table_contains(recorder->repeats, key))
            return true;
    }
    return false;
}

// Returns the row of the worst critical finding that was not saved lately, or -1. All the critical
// ones will be in the same file, so they count as saved too.
static ssize_t take_news(FlightRecorder *recorder, const Table *findings, int64_t now_ns)
{
    ssize_t worst = -1;
    for (size_t row = 0; row < table_length(findings); row++) {
        g_autofree char *key = finding_key(findings, row);
        if (!g_str_equal(table_text(findings, row, "severity"), "critical") ||
            g_hash_table_contains(recorder->repeats, key))
            continue;
        g_hash_table_insert(recorder->repeats, g_steal_pointer(&key),
                            GSIZE_TO_POINTER(now_ns + REPEAT_GAP_NS));
        worst = worst < 0 ? (ssize_t)row : worst;
    }
    return worst;
}

// The incident is saved at once, in case we do not live to see the time after it.
static bool begin_incident(FlightRecorder *recorder, Recording *recording, const Table *findings,
                           size_t row, GError **error)
{
    Span window = recording_window(recording);
    recorder->path = flight_folder_name_saved(recorder->folder, table_text(findings, row, "code"));
    recorder->note = g_strdup_printf("%s (seen with --from %.0f --to %.0f)",
                                     table_text(findings, row, "finding"),
                                     (double)window.start_ns / 1e9, (double)window.end_ns / 1e9);
    recorder->span = (Span){ MAX(window.start_ns - MARGIN_NS, rolling_start_ns(recorder->rolling)),
                             window.end_ns + MARGIN_NS };
    recorder->next_save_ns = window.end_ns + SAVE_GAP_NS;
    if (!save(recorder, recording, error))
        return false;
    recorder->on_save(recorder->path);
    return true;
}

static int64_t thread_cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static bool look(FlightRecorder *recorder, Recording *recording, GError **error)
{
    int64_t cpu_ns = thread_cpu_ns(), end_ns = recording_extent(recording).end_ns;
    int64_t unseen_ns = MAX(recorder->looked_ns, rolling_start_ns(recorder->rolling));
    Span window = { MAX(unseen_ns, end_ns - MAX_LOOK_GAP_NS - LOOK_NS), end_ns };
    recorder->looked_ns = end_ns;
    recorder->next_look_ns = end_ns + MAX_LOOK_GAP_NS;
    if (!recording_set_window(recording, window, error))
        return false;
    g_autoptr(Analysis) analysis = analysis_new(recording, NULL, error);
    g_autoptr(Table) critical = analysis ? findings_list_critical(analysis, error) : NULL;
    if (!critical)
        return false;
    int64_t gap_ns = (thread_cpu_ns() - cpu_ns) * CPU_SHARE_DIVISOR;
    recorder->next_look_ns = end_ns + CLAMP(gap_ns, LOOK_NS, MAX_LOOK_GAP_NS);

    g_hash_table_foreach_remove(recorder->repeats, is_over, GSIZE_TO_POINTER(end_ns));
    if (!has_news(recorder, critical))
        return true;
    g_autoptr(Table) findings = findings_compute(analysis, error);
    if (!findings)
        return false;
    ssize_t row = take_news(recorder, findings, end_ns);
    return row < 0 || begin_incident(recorder, recording, findings, row, error);
}

static bool end_incident(FlightRecorder *recorder, LiveRecording *live, GError **error)
{
    g_autoptr(Recording) recording =
        live_recording_open(live, live_recording_end_ns(live, LIVE_RECORDING_ANY_AGE), error);
    bool is_saved = recording && save(recorder, recording, error);
    g_clear_pointer(&recorder->path, g_free);
    g_clear_pointer(&recorder->note, g_free);
    return is_saved;
}

bool flight_recorder_watch(FlightRecorder *recorder, LiveRecording *live, int64_t horizon_ns,
                           GError **error)
{
    int64_t end_ns = live_recording_end_ns(live, LIVE_RECORDING_ANY_AGE);
    bool is_look_due = end_ns >= recorder->next_look_ns || horizon_ns > recorder->looked_ns;
    if (!recorder->path && is_look_due && end_ns >= recorder->next_save_ns) {
        g_autoptr(Recording) recording = live_recording_open(live, end_ns, error);
        if (!recording || !look(recorder, recording, error))
            return false;
    }
    // The file is made afresh, so it is completed early rather than lose any of what it has.
    bool is_complete = end_ns >= recorder->span.end_ns || horizon_ns > recorder->span.start_ns;
    return !recorder->path || !is_complete || end_incident(recorder, live, error);
}

bool flight_recorder_finish(FlightRecorder *recorder, LiveRecording *live, GError **error)
{
    return !recorder->path || end_incident(recorder, live, error);
}
