#include "host/output/serve/flight_recorder.h"

#include "host/analysis/findings.h"
#include "host/output/serve/listener.h"
#include "host/recording/new_file.h"

#include <errno.h>
#include <glib/gstdio.h>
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
    char *saved_folder;
    int64_t max_saved_bytes;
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

Writer *flight_recorder_open_folder(const char *folder, char **moved_to, GError **error)
{
    g_autofree char *saved = g_build_filename(folder, "saved", NULL);
    g_autofree char *live = g_build_filename(folder, "live.data", NULL);
    if (g_mkdir_with_parents(saved, 0700) == 0)
        return writer_new(live, moved_to, error);
    g_set_error(error, SERVE_ERROR, 0, "cannot make %s: %s" HINT "name another folder with --dir",
                saved, g_strerror(errno));
    return NULL;
}

// An eighth each for live.data, for previous.data and for a copy being made, a sixteenth for each
// of the two journals, and half for what is saved. A journal passes its limit before we see it.
RollingLimits flight_recorder_limits(int64_t max_bytes)
{
    return (RollingLimits){ .max_bytes = max_bytes / 8, .max_journal_bytes = max_bytes / 24 };
}

FlightRecorder *flight_recorder_new(const char *folder, int64_t max_bytes, const char *moved_to,
                                    Rolling *rolling, void (*on_save)(const char *path),
                                    GError **error)
{
    g_autofree char *previous = g_build_filename(folder, "previous.data", NULL);
    if (moved_to && !new_file_replace(moved_to, previous, error))
        return NULL;
    FlightRecorder *recorder = g_new(FlightRecorder, 1);
    *recorder = (FlightRecorder){
        .saved_folder = g_build_filename(folder, "saved", NULL),
        .max_saved_bytes = max_bytes / 2,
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
    g_free(recorder->saved_folder);
    g_free(recorder->path);
    g_free(recorder->note);
    g_free(recorder);
}

static int compare_newest_first(const void *a, const void *b)
{
    return strcmp(*(char *const *)b, *(char *const *)a);
}

// Only files with names like ours are counted and removed, and never the newest.
static void remove_oldest(const FlightRecorder *recorder)
{
    g_autoptr(GDir) folder = g_dir_open(recorder->saved_folder, 0, NULL);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        if (g_pattern_match_simple("????????T??????Z-*.data*", name))
            g_ptr_array_add(paths, g_build_filename(recorder->saved_folder, name, NULL));
    }
    g_ptr_array_sort(paths, compare_newest_first);
    int64_t bytes = 0;
    for (unsigned i = 0; i < paths->len; i++) {
        GStatBuf status;
        bytes += g_lstat(paths->pdata[i], &status) == 0 ? status.st_size : 0;
        if (bytes > recorder->max_saved_bytes && !g_str_equal(paths->pdata[i], recorder->path))
            g_unlink(paths->pdata[i]);
    }
}

static bool save(FlightRecorder *recorder, Recording *recording, GError **error)
{
    if (!recording_set_window(recording, recorder->span, error) ||
        !rolling_extract(recorder->rolling, recording, recorder->note, recorder->path, error))
        return false;
    remove_oldest(recorder);
    return true;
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
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%Y%m%dT%H%M%SZ");
    recorder->path = g_strdup_printf("%s/%s-%s.data", recorder->saved_folder, time,
                                     table_text(findings, row, "code"));
    recorder->note = g_strdup_printf("%s (seen with --from %.0f --to %.0f)",
                                     table_text(findings, row, "finding"),
                                     (double)window.start_ns / 1e9, (double)window.end_ns / 1e9);
    recorder->span = (Span){ window.start_ns - MARGIN_NS, window.end_ns + MARGIN_NS };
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
    Span window = { MAX(recorder->looked_ns, end_ns - MAX_LOOK_GAP_NS - LOOK_NS), end_ns };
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

static bool end_incident(FlightRecorder *recorder, Recording *recording, GError **error)
{
    bool is_saved = save(recorder, recording, error);
    g_clear_pointer(&recorder->path, g_free);
    g_clear_pointer(&recorder->note, g_free);
    return is_saved;
}

bool flight_recorder_watch(FlightRecorder *recorder, Feed *feed, bool is_last, GError **error)
{
    int64_t end_ns = feed_end_ns(feed, FEED_ANY_AGE);
    bool is_due = recorder->path ? is_last || end_ns >= recorder->span.end_ns
                                 : end_ns >= MAX(recorder->next_look_ns, recorder->next_save_ns);
    if (!is_due)
        return true;
    g_autoptr(Recording) recording = feed_open(feed, end_ns, error);
    if (!recording)
        return false;
    return recorder->path ? end_incident(recorder, recording, error)
                          : look(recorder, recording, error);
}
