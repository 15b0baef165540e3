#include "host/recording/writer.h"

#include "host/recording/block.h"
#include "host/recording/format.h"
#include "host/recording/new_file.h"
#include "host/recording/store.h"
#include "host/recording/warning_log.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

extern const char forget_sql[];

#define ROLLUP_NS (60 * NS_PER_S)
#define EPOCH_NAME_BASE (INT64_C(1) << 32) // forget.sql knows it too

enum {
    MAX_ROLLUP_ROWS = 100000,
    TYPICAL_FIELD_BYTES = 6, // with its share of the row's header
};

// The rows of a series that have gathered since an instant.
typedef struct {
    Tally *rows;
    int64_t start_ns;
} Gathering;

struct Writer {
    char *location;
    NewFile *file;
    void (*on_warning)(const char *text);
    _Atomic RowId next_id;
    _Atomic int64_t epoch;
    _Atomic int64_t sample_bytes;

    GRecMutex lock; // over the rest
    Store *store;
    int64_t now_ns; // the end of the last interval
    Gathering open[SERIES_COUNT];
    Gathering rollups[SERIES_COUNT];
    GHashTable *names;
    GHashTable *epoch_names;
    WarningLog *warnings;
    bool is_clock_running;
    bool writes_periods; // and not each interval
    RowId epoch_first_id;
    int64_t epoch_bytes; // of its rows other than blocks
    int64_t other_bytes; // of all else that was ever put
};

#define LOCKED(writer)                                                                             \
    G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&(writer)->lock)

Writer *writer_new(const char *path, char **moved_to, GError **error)
{
    g_autoptr(Writer) writer = g_new0(Writer, 1);
    g_rec_mutex_init(&writer->lock);
    writer->next_id = 1;
    writer->names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    writer->epoch_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (SeriesId id = 0; id < SERIES_COUNT; id++) {
        writer->open[id].rows = tally_new(series_get(id));
        writer->rollups[id].rows = tally_new(series_get(id));
    }

    if (path && !(writer->file = new_file_create(path, error)))
        return NULL;
    writer->location = path
                           ? g_strdup(writer->file->path)
                           : g_strdup_printf(MEMORY_LOCATION_PREFIX "%p?vfs=memdb", (void *)writer);
    writer->store = store_new(writer->location, path ? writer->file->place : NULL, error);
    if (!writer->store) {
        writer_discard(writer);
        return NULL;
    }
    writer->warnings = warning_log_new(writer->store);
    if (moved_to)
        *moved_to = path ? g_strdup(writer->file->moved_to) : NULL;
    writer_set_meta(writer, field_text("version", VIRTPROF_VERSION));
    return g_steal_pointer(&writer);
}

void writer_free(Writer *writer)
{
    g_clear_pointer(&writer->store, store_free);
    g_clear_pointer(&writer->file, new_file_free);
    for (SeriesId id = 0; id < SERIES_COUNT; id++) {
        tally_free(writer->open[id].rows);
        tally_free(writer->rollups[id].rows);
    }
    g_hash_table_unref(writer->names);
    g_hash_table_unref(writer->epoch_names);
    g_clear_pointer(&writer->warnings, warning_log_free);
    g_rec_mutex_clear(&writer->lock);
    g_free(writer->location);
    g_free(writer);
}

void writer_discard(Writer *writer)
{
    g_clear_pointer(&writer->store, store_free);
    if (writer->file)
        new_file_discard(writer->file);
}

const char *writer_location(const Writer *writer)
{
    return writer->location;
}

void writer_add_row(Writer *writer, SeriesId series, const void *row)
{
    LOCKED(writer);
    tally_add(writer->open[series].rows, row);
}

size_t writer_open_rows(Writer *writer, SeriesId series)
{
    LOCKED(writer);
    return tally_count(writer->open[series].rows);
}

void writer_copy_open_rows(Writer *writer, SeriesId series, Tally *copy)
{
    LOCKED(writer);
    tally_add_all(copy, writer->open[series].rows);
}

static NameId find_name(Writer *writer, GHashTable *names, const char *text)
{
    if (!text)
        return 0;
    LOCKED(writer);
    NameId id = GPOINTER_TO_SIZE(g_hash_table_lookup(names, text));
    if (!id) {
        id = names == writer->names ? g_hash_table_size(names) + 1
                                    : EPOCH_NAME_BASE + writer_new_id(writer);
        g_hash_table_insert(names, g_strdup(text), GSIZE_TO_POINTER(id));
        writer_put(writer, "name", field_id("id", id), field_text("text", text));
    }
    return id;
}

NameId writer_name(Writer *writer, const char *text)
{
    return find_name(writer, writer->names, text);
}

NameId writer_epoch_name(Writer *writer, const char *text)
{
    return find_name(writer, writer->epoch_names, text);
}

void writer_put_fields(Writer *writer, const char *table, const Field *fields, size_t count)
{
    static const char *const code_tables[] = { "stack",  "frame",   "inlined",
                                               "module", "process", NULL };
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += fields[i].text ? strlen(fields[i].text) : TYPICAL_FIELD_BYTES;
    if (g_strv_contains(code_tables, table))
        writer->sample_bytes += bytes;
    LOCKED(writer);
    writer->epoch_bytes += bytes;
    store_put(writer->store, table, fields, count, NULL);
}

RowId writer_put_stack(Writer *writer, RowId caller, RowId frame)
{
    const int bytes = 3 * TYPICAL_FIELD_BYTES;
    RowId id = writer_new_id(writer);
    writer->sample_bytes += bytes;
    LOCKED(writer);
    writer->epoch_bytes += bytes;
    store_put_stack(writer->store, (NewStack){ id, caller, frame });
    return id;
}

RowId writer_new_id(Writer *writer)
{
    return writer->next_id++;
}

void writer_set_meta(Writer *writer, Field field)
{
    Field key = field_text("key", field.name);
    field.name = "value";
    writer_put(writer, "meta", key, field);
}

void writer_count(Writer *writer, const char *what, Figure count)
{
    writer_add(writer, &(QualityRow){ .what = writer_name(writer, what), .count = count });
}

G_GNUC_PRINTF(3, 0)
static void warn(Writer *writer, Warning warning, const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    LOCKED(writer);
    warning.text = text;
    warning.lasts |= !writer->is_clock_running;
    WarningFate fate =
        warning_log_add(writer->warnings, warning, writer->is_clock_running ? writer->now_ns : 0);
    if (fate == WARNING_DROPPED)
        writer_count(writer, "warnings_dropped", 1);
    if (fate == WARNING_NEW && writer->on_warning)
        writer->on_warning(text);
}

void writer_warn(Writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    warn(writer, (Warning){ .lasts = false }, format, arguments);
    va_end(arguments);
}

void writer_warn_onward(Writer *writer, RowId tenant, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    warn(writer, (Warning){ .lasts = true, .tenant = tenant }, format, arguments);
    va_end(arguments);
}

void writer_run_clock(Writer *writer, bool runs)
{
    LOCKED(writer);
    writer->is_clock_running = runs;
}

void writer_on_warning(Writer *writer, void (*handler)(const char *text))
{
    writer->on_warning = handler;
}

static void store_gathering(Writer *writer, SeriesId id, bool is_rollup)
{
    Gathering *gathering = is_rollup ? &writer->rollups[id] : &writer->open[id];
    if (tally_count(gathering->rows)) {
        GBytes *block = block_pack(gathering->rows);
        writer->other_bytes += g_bytes_get_size(block);
        if (id == SERIES_SAMPLE || id == SERIES_VICTIM_SAMPLE || id == SERIES_EXIT_SAMPLE)
            writer->sample_bytes += g_bytes_get_size(block);
        store_put(writer->store, "block",
                  FIELDS(field_figure("series", id), field_figure("is_rollup", is_rollup),
                         field_figure("start_ns", gathering->start_ns),
                         field_figure("end_ns", writer->now_ns)),
                  block);
    }
    tally_clear(gathering->rows);
    gathering->start_ns = writer->now_ns;
}

static void commit_series(Writer *writer, SeriesId id)
{
    Gathering *rollup = &writer->rollups[id];
    if (!series_get(id)->is_events)
        tally_add_all(rollup->rows, writer->open[id].rows);
    store_gathering(writer, id, false);
    if (writer->now_ns - rollup->start_ns >= ROLLUP_NS ||
        tally_count(rollup->rows) >= MAX_ROLLUP_ROWS)
        store_gathering(writer, id, true);
}

bool writer_commit(Writer *writer, int64_t end_ns, bool ends_detail, GError **error)
{
    LOCKED(writer);
    end_ns = MAX(end_ns, writer->now_ns + 1);
    writer_put(writer, "interval", field_figure("start_ns", writer->now_ns),
               field_figure("end_ns", end_ns));
    warning_log_end_interval(writer->warnings, writer->now_ns);
    writer->now_ns = end_ns;
    for (SeriesId id = 0; id < SERIES_COUNT; id++)
        if (ends_detail || !series_get(id)->is_detail)
            commit_series(writer, id);
    return (writer->writes_periods && !ends_detail) || store_submit(writer->store, error);
}

bool writer_sync(Writer *writer, GError **error)
{
    LOCKED(writer);
    return store_sync(writer->store, error);
}

bool writer_close(Writer *writer, GError **error)
{
    LOCKED(writer);
    // What was added after the last interval, such as the cost of naming, belongs to its end.
    for (SeriesId id = 0; id < SERIES_COUNT; id++)
        store_gathering(writer, id, false);
    writer_set_meta(writer, field_figure("finished", 1));
    return store_close(writer->store, error);
}

Cut writer_cut(Writer *writer, bool begins_epoch)
{
    LOCKED(writer);
    for (SeriesId id = 0; id < SERIES_COUNT; id++)
        store_gathering(writer, id, true);
    if (begins_epoch) {
        g_hash_table_remove_all(writer->epoch_names);
        writer->epoch_first_id = writer->next_id;
        writer->other_bytes += writer->epoch_bytes;
        writer->epoch_bytes = 0;
        writer->epoch++;
    }
    return (Cut){ writer->now_ns, writer->epoch_first_id, writer->other_bytes };
}

void writer_forget(Writer *writer, Cut oldest, Cut next)
{
    LOCKED(writer);
    store_run(writer->store,
              g_strdup_printf("CREATE TEMP TABLE past AS SELECT %" PRId64 " AS start_ns, %" PRId64
                              " AS end_ns, %" PRId64 " AS end_id;\n%s",
                              oldest.time_ns, next.time_ns, next.first_id, forget_sql));
}

int64_t writer_epoch(const Writer *writer)
{
    return writer->epoch;
}

int64_t writer_epoch_bytes(Writer *writer)
{
    LOCKED(writer);
    return writer->epoch_bytes;
}

int64_t writer_sample_bytes(const Writer *writer)
{
    return writer->sample_bytes;
}

void writer_keep_journal_short(Writer *writer)
{
    LOCKED(writer);
    writer->writes_periods = true;
    store_keep_journal_short(writer->store);
}

bool writer_shed_readers(Writer *writer, GError **error)
{
    LOCKED(writer);
    g_autoptr(NewFile) spare = new_file_create_spare(writer->file->path, error);
    if (!spare || !store_move(writer->store, spare->place, error))
        return false;
    int old_fd = writer->file->fd;
    writer->file->fd = spare->fd;
    spare->fd = old_fd;
    return true;
}

int64_t writer_size(Writer *writer)
{
    return store_size(writer->store);
}
