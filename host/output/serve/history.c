#include "host/output/serve/history.h"

#include "host/output/serve/flight_folder.h"
#include "host/recording/coarse_copy.h"
#include "host/recording/serve_folder.h"

#include <unistd.h>

#define MINUTE_NS (60 * NS_PER_S)
#define HOUR_NS (60 * MINUTE_NS)

// Each tier has an equal share of the room.
static const int64_t tier_steps_ns[] = { MINUTE_NS, 10 * MINUTE_NS, HOUR_NS, 6 * HOUR_NS };

enum {
    TIERS = G_N_ELEMENTS(tier_steps_ns),
    LEAST_STEP_BYTES = 8192, // with its part of a file's own tables
    BATCH_STEPS = 4,         // that are made at a time, so that few are cut short
    INCIDENT_STEPS = 128,    // over so many steps, whole incidents may take a tier's share
};

struct History {
    char *folder;
    int64_t max_bytes;
    bool is_full; // it has had to drop steps
};

typedef struct {
    char *name;
    Figure run;
    int64_t started_ns; // of the run
    Span span;          // empty if the file cannot be read
    unsigned tier;
    int64_t bytes;
} File;

// The folder, as it is during one call.
typedef struct {
    History *history;
    int fd;
    GArray *files; // the oldest first
} Listing;

History *history_new(const char *folder, int64_t max_bytes)
{
    History *history = g_new(History, 1);
    *history = (History){ g_build_filename(folder, HISTORY_FOLDER, NULL), max_bytes };
    return history;
}

void history_free(History *history)
{
    g_free(history->folder);
    g_free(history);
}

static void file_clear(void *file)
{
    g_free(((File *)file)->name);
}

static void listing_clear(Listing *listing)
{
    if (listing->files)
        close(listing->fd);
    g_clear_pointer(&listing->files, g_array_unref);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Listing, listing_clear)

static File *file_at(const Listing *listing, unsigned index)
{
    return &g_array_index(listing->files, File, index);
}

static Recording *open_file(const Listing *listing, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(listing->history->folder, name, NULL);
    return recording_open(path, error);
}

// One that cannot be read is in the last tier, and its oldest.
static void add_file(Listing *listing, const char *name)
{
    struct stat status = { 0 };
    folder_stat(listing->fd, name, &status);
    File file = { g_strdup(name), UNKNOWN, .tier = TIERS - 1, .bytes = status.st_size };
    g_autoptr(Recording) recording = open_file(listing, name, NULL);
    if (recording) {
        file.run = recording_run_id(recording);
        file.started_ns = recording_meta_figure(recording, "started_ns");
        file.span = recording_extent(recording);
        Figure step_ns = recording_meta_figure(recording, "step_ns");
        while (file.tier > 0 && step_ns < tier_steps_ns[file.tier])
            file.tier--;
    }
    g_array_append_val(listing->files, file);
}

static void remove_file(Listing *listing, unsigned index)
{
    folder_remove(listing->fd, file_at(listing, index)->name);
    g_array_remove_index(listing->files, index);
}

static int compare_oldest_first(const void *first, const void *second)
{
    const File *a = first, *b = second;
    uint64_t a_ns = (uint64_t)a->started_ns + a->span.start_ns;
    uint64_t b_ns = (uint64_t)b->started_ns + b->span.start_ns;
    return (a_ns > b_ns) - (a_ns < b_ns);
}

// Removes the files that longer steps have taken in, and puts the rest in order. If the wall clock
// was set during a run, its latest file knows when it began.
static void tidy(Listing *listing)
{
    for (unsigned i = listing->files->len; i-- > 0;) {
        File *file = file_at(listing, i);
        const File *latest = file;
        bool is_taken_in = false;
        for (unsigned j = 0; j < listing->files->len; j++) {
            const File *other = file_at(listing, j);
            if (other->run != file->run)
                continue;
            is_taken_in |= other->tier > file->tier && span_contains(other->span, file->span);
            if (other->span.end_ns > latest->span.end_ns)
                latest = other;
        }
        file->started_ns = latest->started_ns;
        if (is_taken_in)
            remove_file(listing, i);
    }
    g_array_sort(listing->files, compare_oldest_first);
}

static bool list(History *history, Listing *listing, GError **error)
{
    g_autoptr(GError) fault = NULL;
    *listing = (Listing){ history, folder_make(history->folder, &fault) };
    if (listing->fd < 0) {
        g_set_error_literal(error, RECORDING_ERROR, RECORDING_ERROR_UNWRITTEN, fault->message);
        return false;
    }
    listing->files = g_array_new(false, false, sizeof(File));
    g_array_set_clear_func(listing->files, file_clear);
    g_auto(GStrv) names = folder_list(listing->fd);
    for (char **name = names; name && *name; name++) {
        if (g_pattern_match_simple(TIME_PATTERN "Z-*s.data", *name))
            add_file(listing, *name);
        else if (g_pattern_match_simple(TIME_PATTERN "Z-*s.data.new", *name))
            folder_remove(listing->fd, *name); // a kill left it
    }
    tidy(listing);
    return true;
}

// A file is added to until it is so large. Each has tables of its own, and is rewritten to grow.
static int64_t full_file_bytes(const History *history)
{
    return MAX(history->max_bytes / 64, MIN(history->max_bytes / 8, 1 << 20));
}

static bool write_file(Listing *listing, Recording *source, Span span, unsigned tier,
                       GError **error)
{
    const History *history = listing->history;
    Figure run = recording_run_id(source);
    int earlier = -1;
    for (unsigned i = 0; i < listing->files->len; i++) {
        const File *file = file_at(listing, i);
        if (file->run == run && file->tier == tier && file->span.end_ns == span.start_ns &&
            file->bytes < full_file_bytes(history))
            earlier = (int)i;
    }

    int64_t step_ns = tier_steps_ns[tier];
    g_autofree char *ending = g_strdup_printf("%ds", (int)(step_ns / NS_PER_S));
    int64_t start_s =
        MAX(recording_meta_figure(source, "started_ns"), 0) / NS_PER_S + span.start_ns / NS_PER_S;
    g_autofree char *path =
        earlier >= 0 ? g_build_filename(history->folder, file_at(listing, earlier)->name, NULL)
                     : flight_folder_name_file(history->folder, start_s, ending);
    double steps = (double)span_length_ns(span) / (double)step_ns;
    double share = (double)history->max_bytes / TIERS * MIN(steps / INCIDENT_STEPS, 1);
    if (!coarse_copy_write(source, (Coarsening){ span, step_ns, (int64_t)share }, path,
                           earlier >= 0, error))
        return false;

    if (earlier >= 0)
        g_array_remove_index(listing->files, earlier);
    g_autofree char *name = g_path_get_basename(path);
    add_file(listing, name);
    tidy(listing);
    return true;
}

// The file at FIRST, and those of its run and tier that follow on from it.
static Recording *open_batch(const Listing *listing, unsigned first, GError **error)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)recording_free);
    const File *oldest = file_at(listing, first);
    Span span = { oldest->span.start_ns, oldest->span.start_ns };
    for (unsigned i = first; i < listing->files->len &&
                             span_length_ns(span) < BATCH_STEPS * tier_steps_ns[oldest->tier + 1];
         i++) {
        const File *file = file_at(listing, i);
        if (file->run != oldest->run || file->tier != oldest->tier ||
            file->span.start_ns != span.end_ns)
            continue;
        Recording *recording = open_file(listing, file->name, error);
        if (!recording)
            return NULL;
        g_ptr_array_add(files, recording);
        span.end_ns = file->span.end_ns;
    }
    return recording_join(listing->history->folder, g_steal_pointer(&files), NULL, error);
}

// A file that is too damaged to be summed has to make room all the same.
static bool coarsen(Listing *listing, unsigned first, GError **error)
{
    g_autoptr(GError) fault = NULL;
    g_autoptr(Recording) batch = open_batch(listing, first, &fault);
    if (batch && write_file(listing, batch, recording_extent(batch),
                            file_at(listing, first)->tier + 1, &fault))
        return true;
    if (fault->code != RECORDING_ERROR_UNWRITTEN)
        remove_file(listing, first);
    g_propagate_error(error, g_steal_pointer(&fault));
    return false;
}

typedef struct {
    int64_t bytes;
    int64_t length_ns;
    unsigned oldest; // of its files
} Tier;

// Returns the bytes of them all.
static int64_t measure_tiers(const Listing *listing, Tier tiers[TIERS])
{
    int64_t bytes = 0;
    for (unsigned i = listing->files->len; i-- > 0;) {
        const File *file = file_at(listing, i);
        Tier *tier = &tiers[file->tier];
        *tier =
            (Tier){ tier->bytes + file->bytes, tier->length_ns + span_length_ns(file->span), i };
        bytes += file->bytes;
    }
    return bytes;
}

// Each turn takes a file out of the largest tier. Counting them ends it even if files cannot go.
static bool make_room(Listing *listing, GError **error)
{
    for (unsigned turns = TIERS * listing->files->len; turns > 0; turns--) {
        Tier tiers[TIERS] = { 0 };
        if (measure_tiers(listing, tiers) <= listing->history->max_bytes)
            break;
        unsigned largest = 0;
        for (unsigned tier = 1; tier < TIERS; tier++)
            if (tiers[tier].bytes > tiers[largest].bytes)
                largest = tier;
        listing->history->is_full |= largest == TIERS - 1 && tiers[largest].length_ns > 0;
        if (largest == TIERS - 1)
            remove_file(listing, tiers[largest].oldest);
        else if (!coarsen(listing, tiers[largest].oldest, error))
            return false;
    }
    return true;
}

bool history_trim(History *history, GError **error)
{
    g_auto(Listing) listing = { 0 };
    return list(history, &listing, error) && make_room(&listing, error);
}

bool history_keep(History *history, Recording *recording, Span span, GError **error)
{
    g_auto(Listing) listing = { 0 };
    if (!list(history, &listing, error))
        return false;
    span = span_intersect(span, recording_extent(recording));
    Figure run = recording_run_id(recording);
    for (unsigned i = 0; i < listing.files->len; i++)
        if (file_at(&listing, i)->run == run)
            span.start_ns = MAX(span.start_ns, file_at(&listing, i)->span.end_ns);
    return (span_length_ns(span) <= 0 || write_file(&listing, recording, span, 0, error)) &&
           make_room(&listing, error);
}

// Until a tier has a few steps, or half its share, its steps are taken to be as large as those of
// the tier before. A step is made at one go, so it is no longer than all that the tier before
// holds.
static double estimate_length_ns(const Listing *listing, double step_bytes)
{
    Tier tiers[TIERS] = { 0 };
    measure_tiers(listing, tiers);
    double share_bytes = (double)listing->history->max_bytes / TIERS;
    double length_ns = 0, longest_step_ns = (double)tier_steps_ns[0];
    for (unsigned i = 0; i < TIERS; i++) {
        double step_ns = MIN((double)tier_steps_ns[i], longest_step_ns);
        double held = (double)tiers[i].length_ns / step_ns, bytes = (double)tiers[i].bytes;
        if (held >= BATCH_STEPS || (held > 0 && bytes >= share_bytes / 2))
            step_bytes = bytes / held;
        double steps = share_bytes / MAX(step_bytes, LEAST_STEP_BYTES);
        length_ns += listing->history->is_full ? (double)tiers[i].length_ns : steps * step_ns;
        longest_step_ns = MAX(steps, 1) * step_ns;
    }
    return length_ns;
}

bool history_reach(History *history, Recording *live, Reach *reach, GError **error)
{
    Span extent = recording_extent(live);
    int64_t step_bytes;
    g_auto(Listing) listing = { 0 };
    if (!list(history, &listing, error) ||
        !coarse_copy_measure(
            live, (Span){ MAX(extent.end_ns - tier_steps_ns[1], extent.start_ns), extent.end_ns },
            &step_bytes, error))
        return false;

    *reach = (Reach){ recording_meta_figure(live, "started_ns") + extent.start_ns };
    for (unsigned i = 0; i < listing.files->len; i++) {
        const File *file = file_at(&listing, i);
        if (file->started_ns > 0)
            reach->since_ns = MIN(reach->since_ns, file->started_ns + file->span.start_ns);
    }
    reach->length_ns = (int64_t)MIN(estimate_length_ns(&listing, (double)step_bytes), 1e18);
    return true;
}
