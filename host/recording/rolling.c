#include "host/recording/rolling.h"

#include "host/recording/database.h"
#include "host/recording/new_file.h"

#include <sys/stat.h>

extern const char forget_sql[], extract_sql[];

#define MAX_PART_NS (600 * NS_PER_S)
// A new epoch has to name all code afresh, but without one we would keep the names of what is gone.
#define MAX_EPOCH_NS (3600 * NS_PER_S)
enum {
    PARTS_WHEN_FULL = 8,  // a part is what lies between two cuts
    EPOCHS_WHEN_FULL = 6, // dropping one must fit in the journal
};

struct Rolling {
    Writer *writer;
    RollingLimits limits;
    int64_t least_bytes; // since the last cut
    int64_t epoch_start_ns;

    GMutex lock;  // over the rest
    GArray *cuts; // oldest first
    int64_t end_ns;
    int64_t bytes;         // as they will be once all that was dropped has left the file
    int64_t dropped_bytes; // since the last commit
};

Rolling *rolling_new(Writer *writer, const RollingLimits *limits)
{
    Rolling *rolling = g_new(Rolling, 1);
    *rolling = (Rolling){ writer, *limits, .cuts = g_array_new(false, true, sizeof(Cut)) };
    g_mutex_init(&rolling->lock);
    g_array_set_size(rolling->cuts, 1);
    if (limits->max_journal_bytes)
        writer_keep_journal_short(writer);
    return rolling;
}

void rolling_free(Rolling *rolling)
{
    g_array_unref(rolling->cuts);
    g_mutex_clear(&rolling->lock);
    g_free(rolling);
}

static Cut cut_at(const Rolling *rolling, unsigned index)
{
    return g_array_index(rolling->cuts, Cut, index);
}

static void cut_if_due(Rolling *rolling, int64_t end_ns, int64_t bytes)
{
    int64_t max_bytes = rolling->limits.max_bytes;
    rolling->least_bytes = MIN(rolling->least_bytes, bytes);
    bool ends_part = bytes - rolling->least_bytes >= max_bytes / PARTS_WHEN_FULL ||
                     end_ns - cut_at(rolling, rolling->cuts->len - 1).time_ns >= MAX_PART_NS;
    bool ends_epoch = writer_epoch_bytes(rolling->writer) >= max_bytes / EPOCHS_WHEN_FULL ||
                      end_ns - rolling->epoch_start_ns >= MAX_EPOCH_NS || bytes >= max_bytes;
    if (!ends_part && !ends_epoch)
        return;
    Cut cut = writer_cut(rolling->writer, ends_epoch);
    g_array_append_val(rolling->cuts, cut);
    rolling->least_bytes = bytes;
    if (ends_epoch)
        rolling->epoch_start_ns = end_ns;
}

// The size lags by an interval or two, so we leave a quarter of the room for those. The last whole
// part always stays.
int64_t rolling_horizon_ns(Rolling *rolling)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rolling->lock);
    const RollingLimits *limits = &rolling->limits;
    unsigned first = 0;
    for (; first + 2 < rolling->cuts->len; first++) {
        int64_t bytes = rolling->bytes - (cut_at(rolling, first).bytes - cut_at(rolling, 0).bytes);
        int64_t age_ns = rolling->end_ns - cut_at(rolling, first + 1).time_ns;
        if (bytes < limits->max_bytes / 4 * 3 &&
            !(limits->max_age_ns && age_ns > limits->max_age_ns))
            break;
    }
    return cut_at(rolling, first).time_ns;
}

void rolling_forget(Rolling *rolling, int64_t horizon_ns)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rolling->lock);
    while (cut_at(rolling, 0).time_ns < horizon_ns) {
        Cut oldest = cut_at(rolling, 0), next = cut_at(rolling, 1);
        writer_forget(rolling->writer, oldest, next);
        g_array_remove_index(rolling->cuts, 0);
        rolling->bytes -= next.bytes - oldest.bytes;
        rolling->dropped_bytes += next.bytes - oldest.bytes;
    }
}

bool rolling_is_overfull(Rolling *rolling)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rolling->lock);
    return rolling->bytes > 2 * rolling->limits.max_bytes;
}

int64_t rolling_start_ns(Rolling *rolling)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rolling->lock);
    return cut_at(rolling, 0).time_ns;
}

static int64_t journal_bytes(const Rolling *rolling)
{
    g_autofree char *path = g_strconcat(writer_location(rolling->writer), "-wal", NULL);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

bool rolling_advance(Rolling *rolling, int64_t end_ns, GError **error)
{
    int64_t bytes = writer_size(rolling->writer);
    if (bytes > 2 * rolling->limits.max_bytes)
        writer_warn(rolling->writer,
                    "a few readings of this host take more room than the live recording has" HINT
                    "give --dir with a larger --max-size, or leave sources out with --without");
    g_mutex_lock(&rolling->lock);
    cut_if_due(rolling, end_ns, bytes);
    rolling->end_ns = end_ns;
    rolling->bytes = bytes - rolling->dropped_bytes;
    rolling->dropped_bytes = 0;
    g_mutex_unlock(&rolling->lock);

    int64_t limit = rolling->limits.max_journal_bytes;
    if (!limit || journal_bytes(rolling) <= limit)
        return true;
    writer_count(rolling->writer, "readers_left_behind", 1);
    return writer_shed_readers(rolling->writer, error);
}

// The first id that rows from TIME_NS on may refer to.
static RowId first_id_at(Rolling *rolling, int64_t time_ns)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&rolling->lock);
    RowId id = 0;
    for (unsigned i = 0; i < rolling->cuts->len && cut_at(rolling, i).time_ns <= time_ns; i++)
        id = cut_at(rolling, i).first_id;
    return id;
}

bool rolling_extract(Rolling *rolling, Recording *recording, const char *note, const char *path,
                     GError **error)
{
    g_autoptr(NewFile) spare = new_file_create_spare(path, error);
    if (!spare)
        return false;
    Span span = recording_window(recording);
    char *sql = sqlite3_mprintf(
        "PRAGMA temp_store = MEMORY;"
        "CREATE TEMP TABLE past AS SELECT %lld AS start_ns, %lld AS end_ns, %lld AS end_id;"
        "CREATE TEMP TABLE future AS SELECT %lld AS start_ns, %Q AS note;\n%s%s",
        (long long)span.start_ns, (long long)span.start_ns,
        (long long)first_id_at(rolling, span.start_ns), (long long)span.end_ns, note, forget_sql,
        extract_sql);
    sqlite3 *copy = database_copy(recording_database(recording), spare->place, error);
    bool is_made = copy && (sqlite3_exec(copy, sql, NULL, NULL, NULL) == SQLITE_OK ||
                            database_fail(copy, spare->path, error));
    sqlite3_close(copy);
    sqlite3_free(sql);
    if (is_made && new_file_replace(spare->path, path, error))
        return true;
    new_file_discard(spare);
    return false;
}
