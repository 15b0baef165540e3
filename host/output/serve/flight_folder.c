#include "host/output/serve/flight_folder.h"

#include "host/recording/new_file.h"
#include "host/recording/recording.h"
#include "host/recording/serve_folder.h"

#include <unistd.h>

#define PREVIOUS "previous.data"
#define TIME_FORMAT "%Y%m%dT%H%M%S"

// In sixteenths of the cap. One more is for live.data's journal, and two for a copy being made.
enum {
    LIVE_SHARE = 2,
    PREVIOUS_SHARE = 3, // so that short runs fit beside a full one
    PAST_SHARE = 8,     // the history takes what it needs first, and saved files have the rest
    HISTORY_SHARE = 5,
};

enum {
    MAX_EARLIER_RUNS = 8,
    BRIEF_RUN_S = 10,
};

// A recording, with what SQLite keeps beside it.
typedef struct {
    char *name;
    int64_t bytes;
    bool is_brief;
} Entry;

static int64_t share_bytes(int64_t max_bytes, int share)
{
    return max_bytes / 16 * share;
}

Writer *flight_folder_open(const char *folder, char **moved_to, GError **error)
{
    g_autofree char *saved = g_build_filename(folder, SAVED_FOLDER, NULL);
    g_autofree char *live = g_build_filename(folder, "live.data", NULL);
    int fd = folder_make(saved, error);
    if (fd < 0)
        return NULL;
    close(fd);
    return writer_new(live, moved_to, error);
}

// A journal passes its limit before we see it.
RollingLimits flight_folder_limits(int64_t max_bytes)
{
    return (RollingLimits){ .max_bytes = share_bytes(max_bytes, LIVE_SHARE),
                            .max_journal_bytes = max_bytes / 24 };
}

int64_t flight_folder_history_bytes(int64_t max_bytes)
{
    return share_bytes(max_bytes, HISTORY_SHARE);
}

static void entry_clear(void *entry)
{
    g_free(((Entry *)entry)->name);
}

static int compare_newest_first(const void *a, const void *b)
{
    return strcmp(((const Entry *)b)->name, ((const Entry *)a)->name);
}

static int compare_brief_last(const void *a, const void *b)
{
    return ((const Entry *)a)->is_brief - ((const Entry *)b)->is_brief
               ?: compare_newest_first(a, b);
}

static int64_t measure(int folder, char **names, const char *recording)
{
    int64_t bytes = 0;
    struct stat status;
    for (; names && *names; names++)
        if (g_str_has_prefix(*names, recording) && folder_stat(folder, *names, &status) &&
            S_ISREG(status.st_mode))
            bytes += status.st_size;
    return bytes;
}

static void remove_entry(int folder, char **names, const Entry *entry)
{
    for (; *names; names++)
        if (g_str_has_prefix(*names, entry->name))
            folder_remove(folder, *names);
}

// Only files with names like ours are counted and removed. The newest come first.
static GArray *list_entries(int folder, char **names, const char *pattern)
{
    GArray *entries = g_array_new(false, false, sizeof(Entry));
    g_array_set_clear_func(entries, entry_clear);
    for (char **name = names; name && *name; name++) {
        if (g_pattern_match_simple(pattern, *name))
            g_array_append_vals(entries, &(Entry){ g_strdup(*name), measure(folder, names, *name) },
                                1);
    }
    g_array_sort(entries, compare_newest_first);
    return entries;
}

static bool is_brief_run(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(Recording) run = recording_open(path, NULL);
    return !run || recording_extent(run).end_ns < BRIEF_RUN_S * NS_PER_S;
}

// Returns whether the run may go.
static bool hand_to_history(const char *folder, const Entry *entry, History *history,
                            GError **error)
{
    g_autofree char *path = g_build_filename(folder, entry->name, NULL);
    g_autoptr(Recording) run = entry->is_brief ? NULL : recording_open(path, NULL);
    g_autoptr(GError) fault = NULL;
    if (!run || history_keep(history, run, ALL_TIME, &fault))
        return true;
    bool may_go = fault->code != RECORDING_ERROR_UNWRITTEN;
    if (!*error)
        *error = g_steal_pointer(&fault);
    return may_go;
}

// Brief runs go first, so no number of quick restarts displaces the run that led to them.
bool flight_folder_trim_runs(const char *folder, int64_t max_bytes, History *history,
                             GError **error)
{
    int fd = folder_open(folder, error);
    if (fd < 0)
        return false;
    g_auto(GStrv) found = folder_list(fd);
    g_autoptr(GArray) runs = list_entries(fd, found, "previous-" TIME_PATTERN ".*Z.data");
    for (unsigned i = 0; i < runs->len; i++) {
        Entry *run = &g_array_index(runs, Entry, i);
        run->is_brief = is_brief_run(folder, run->name);
    }
    g_array_sort(runs, compare_brief_last);

    g_auto(GStrv) names = folder_list(fd); // SQLite may have added files beside those it read
    int64_t room = share_bytes(max_bytes, PREVIOUS_SHARE) - measure(fd, names, PREVIOUS);
    GError *fault = NULL;
    for (unsigned i = 0, kept = 0; i < runs->len; i++) {
        const Entry *run = &g_array_index(runs, Entry, i);
        if (run->bytes <= room && kept++ < MAX_EARLIER_RUNS)
            room -= run->bytes;
        else if (hand_to_history(folder, run, history, &fault))
            remove_entry(fd, names, run);
    }
    close(fd);
    return ended_without(fault, error);
}

// It is named for the time at which it was last written.
static bool set_previous_aside(int fd, const char *folder, const char *previous, GError **error)
{
    struct stat status;
    if (!folder_stat(fd, PREVIOUS, &status))
        return true;
    g_autoptr(GDateTime) end = g_date_time_new_from_unix_utc(status.st_mtime);
    g_autofree char *time = g_date_time_format(end, TIME_FORMAT);
    g_autofree char *path = g_strdup_printf("%s/previous-%s.%03dZ.data", folder, time,
                                            (int)(status.st_mtim.tv_nsec / 1000000));
    return new_file_replace(previous, path, error);
}

bool flight_folder_keep_run(const char *folder, const char *moved_to, GError **error)
{
    g_autofree char *previous = g_build_filename(folder, PREVIOUS, NULL);
    int fd = folder_open(folder, error);
    if (fd < 0)
        return false;
    bool is_kept = set_previous_aside(fd, folder, previous, error) &&
                   new_file_replace(moved_to, previous, error);
    close(fd);
    return is_kept;
}

int64_t flight_folder_oldest_run_ns(const char *folder)
{
    int64_t oldest_ns = INT64_MAX;
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_autoptr(Recording) run =
            g_pattern_match_simple("previous*.data", name) ? recording_open(path, NULL) : NULL;
        Figure started_ns = run ? recording_meta_figure(run, "started_ns") : UNKNOWN;
        if (started_ns > 0)
            oldest_ns = MIN(oldest_ns, started_ns + recording_extent(run).start_ns);
    }
    return oldest_ns;
}

char *flight_folder_name_file(const char *folder, int64_t time_s, const char *ending)
{
    for (;; time_s++) {
        g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(time_s);
        g_autofree char *time = g_date_time_format(start, TIME_FORMAT);
        g_autofree char *path = g_strdup_printf("%s/%sZ-%s.data", folder, time, ending);
        if (!g_file_test(path, G_FILE_TEST_EXISTS))
            return g_steal_pointer(&path);
    }
}

static int64_t measure_history(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, HISTORY_FOLDER, NULL);
    int fd = folder_open(path, NULL);
    if (fd < 0)
        return 0;
    g_auto(GStrv) names = folder_list(fd);
    int64_t bytes = measure(fd, names, "");
    close(fd);
    return bytes;
}

bool flight_folder_trim_saved(const char *folder, int64_t max_bytes, const char *kept_path,
                              GError **error)
{
    g_autofree char *saved = g_build_filename(folder, SAVED_FOLDER, NULL);
    g_autofree char *kept = kept_path ? g_path_get_basename(kept_path) : NULL;
    int fd = folder_open(saved, error);
    if (fd < 0)
        return false;
    g_auto(GStrv) names = folder_list(fd);
    g_autoptr(GArray) files = list_entries(fd, names, TIME_PATTERN "Z-*.data");
    int64_t room = share_bytes(max_bytes, PAST_SHARE) -
                   MIN(measure_history(folder), flight_folder_history_bytes(max_bytes)) -
                   (kept ? measure(fd, names, kept) : 0);
    for (unsigned i = 0; i < files->len; i++) {
        const Entry *file = &g_array_index(files, Entry, i);
        if (g_strcmp0(file->name, kept) != 0 && (room -= file->bytes) < 0)
            remove_entry(fd, names, file);
    }
    // A crash can leave a copy that was being made.
    for (char **name = names; name && *name; name++)
        if (g_pattern_match_simple(TIME_PATTERN "Z-*.data.new", *name))
            folder_remove(fd, *name);
    close(fd);
    return true;
}
