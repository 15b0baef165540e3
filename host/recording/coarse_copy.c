#include "host/recording/coarse_copy.h"

#include "host/recording/block.h"
#include "host/recording/coarse_rows.h"
#include "host/recording/database.h"
#include "host/recording/new_file.h"
#include "host/recording/table_copy.h"
#include "host/recording/vfs.h"

#include <inttypes.h>

extern const char coarse_code_sql[];

// Around the start of an incident. Findings look back for a rise in demand.
#define BEFORE_NS (5 * NS_PER_S)
#define ONSET_NS (60 * NS_PER_S)

// Rows may name a tenant or an incident that has been over for this long.
#define GRACE_NS (600 * NS_PER_S)

// No run comes to so many names.
#define THINNED_NAME (INT64_C(1) << (RUN_ID_BITS - 1))

enum {
    LEAST_INCIDENTS = 64,      // that are listed
    BYTES_PER_INCIDENT = 1024, // of the room for incidents, for each further one
};

typedef struct {
    Recording *source;
    Coarsening settings;
    sqlite3 *target;
    GArray *periods;
    bool *is_written;               // for each of those
    GHashTable *stacks, *processes; // that the rows refer to
    int64_t block_bytes;
} Copy;

static void copy_clear(Copy *copy)
{
    g_clear_pointer(&copy->periods, g_array_unref);
    g_clear_pointer(&copy->stacks, g_hash_table_unref);
    g_clear_pointer(&copy->processes, g_hash_table_unref);
    g_free(copy->is_written);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Copy, copy_clear)

G_GNUC_PRINTF(3, 4) static bool run(const Copy *copy, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return sqlite3_exec(copy->target, sql, NULL, NULL, NULL) == SQLITE_OK ||
           table_copy_fail(copy->target, error);
}

static void note_ids(GHashTable *ids, const Tally *rows, const Series *series, const char *name)
{
    int column = series_column(series, name);
    if (column >= 0 && series->columns[column].kind == COLUMN_ID)
        for (size_t i = 0; i < tally_count(rows); i++)
            g_hash_table_add(ids, GSIZE_TO_POINTER(tally_row(rows, i)[column]));
}

static bool put_block(Copy *copy, SeriesId series, Span span, const Tally *rows, GError **error)
{
    if (tally_count(rows) == 0)
        return true;
    note_ids(copy->stacks, rows, series_get(series), "stack");
    note_ids(copy->processes, rows, series_get(series), "process");
    g_autoptr(GBytes) block = block_pack(rows);
    copy->block_bytes += (int64_t)g_bytes_get_size(block);

    g_autoptr(sqlite3_stmt) insert = NULL;
    sqlite3_prepare_v2(copy->target, "INSERT INTO block VALUES (?, 0, ?, ?, ?)", -1, &insert, NULL);
    sqlite3_bind_int(insert, 1, series);
    sqlite3_bind_int64(insert, 2, span.start_ns);
    sqlite3_bind_int64(insert, 3, span.end_ns);
    sqlite3_bind_blob64(insert, 4, g_bytes_get_data(block, NULL), g_bytes_get_size(block),
                        SQLITE_STATIC);
    return sqlite3_step(insert) == SQLITE_DONE || table_copy_fail(copy->target, error);
}

static bool put_interval(const Copy *copy, Span span, GError **error)
{
    return run(copy, error, "INSERT INTO interval VALUES (%" PRId64 ", %" PRId64 ")", span.start_ns,
               span.end_ns);
}

// Either the series of detail or the others.
static bool copy_blocks(Copy *copy, Span span, bool are_detail, GError **error)
{
    if (!recording_set_window(copy->source, span, error))
        return false;
    for (SeriesId id = 0; id < SERIES_COUNT; id++) {
        if (series_get(id)->is_detail != are_detail)
            continue;
        g_autoptr(Tally) rows = tally_new(series_get(id));
        if (!recording_sum(copy->source, id, rows, error) ||
            !put_block(copy, id, span, rows, error))
            return false;
    }
    return true;
}

// All the rows of SQL, which gives spans, so that the window can move while they are used.
static GArray *select_spans(const Copy *copy, const char *sql, Span span, GError **error)
{
    g_autoptr(sqlite3_stmt) query =
        recording_query(copy->source, sql,
                        FIELDS(field_bits("start", span.start_ns), field_bits("end", span.end_ns),
                               field_bits("before", BEFORE_NS), field_bits("onset", ONSET_NS)),
                        error);
    if (!query)
        return NULL;
    g_autoptr(GArray) spans = g_array_new(false, false, sizeof(Span));
    GError *fault = NULL;
    while (recording_next(copy->source, query, &fault))
        g_array_append_vals(
            spans, &(Span){ sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1) }, 1);
    return ended_without(fault, error) ? g_steal_pointer(&spans) : NULL;
}

static bool copy_whole(Copy *copy, Span period, GError **error)
{
    g_autoptr(GArray) intervals = select_spans(
        copy, "SELECT * FROM interval WHERE start_ns >= :start AND start_ns < :end", period, error);
    for (unsigned i = 0; intervals && i < intervals->len; i++) {
        Span interval = g_array_index(intervals, Span, i);
        if (!put_interval(copy, interval, error) || !copy_blocks(copy, interval, false, error))
            return false;
    }
    return intervals && copy_blocks(copy, period, true, error);
}

static Span period_at(const Copy *copy, unsigned index)
{
    return g_array_index(copy->periods, Span, index);
}

#define WORST_FIRST                                                                                \
    " ORDER BY severity IS NOT 'critical', code IS NOT 'stall',"                                   \
    " 1.0 * impact_ppm * min(end_ns - start_ns, 60e9) DESC"

// The names of an incident's code are taken to need as much room as its blocks.
static bool copy_incidents_whole(Copy *copy, GError **error)
{
    g_autoptr(GArray) onsets = select_spans(
        copy,
        "SELECT max(start_ns - :before, 0) AS first_ns, min(end_ns, start_ns + :onset) AS last_ns"
        " FROM incident WHERE first_ns < :end AND last_ns > :start" WORST_FIRST,
        copy->settings.span, error);
    for (unsigned i = 0; onsets && i < onsets->len; i++) {
        if (2 * copy->block_bytes > copy->settings.incident_bytes)
            break;
        for (unsigned j = 0; j < copy->periods->len; j++) {
            Span period = period_at(copy, j);
            if (copy->is_written[j] || span_length_ns(period) > ONSET_NS + BEFORE_NS ||
                !span_overlaps(period, g_array_index(onsets, Span, i)))
                continue;
            copy->is_written[j] = true;
            if (!copy_whole(copy, period, error))
                return false;
        }
    }
    return onsets;
}

// Parts of the step may have been counted before.
static void count_as_thinned(Tally *quality, Span step)
{
    QualityRow rest = { THINNED_NAME, span_length_ns(step) };
    for (size_t i = 0; i < tally_count(quality); i++)
        if (tally_row(quality, i)[0] == THINNED_NAME)
            rest.count -= CLAMP(((const QualityRow *)tally_row(quality, i))->count, 0, rest.count);
    tally_add(quality, (const int64_t *)&rest);
}

static bool copy_step(Copy *copy, Span step, GError **error)
{
    if (!recording_set_window(copy->source, step, error) || !put_interval(copy, step, error))
        return false;
    g_autoptr(CoarseRows) coarse = coarse_rows_new(span_length_ns(step));
    for (SeriesId id = 0; id < SERIES_COUNT; id++) {
        g_autoptr(Tally) rows = tally_new(series_get(id));
        g_autoptr(Tally) kept = tally_new(series_get(id));
        if (!recording_sum(copy->source, id, rows, error))
            return false;
        coarse_rows_thin(coarse, id, rows, kept);
        if (id == SERIES_QUALITY)
            count_as_thinned(kept, step);
        if (!put_block(copy, id, step, kept, error))
            return false;
    }
    return true;
}

static bool copy_steps(Copy *copy, GError **error)
{
    int64_t step_ns = copy->settings.step_ns;
    int64_t phase_ns = MAX(recording_meta_figure(copy->source, "started_ns"), 0) % step_ns;
    for (unsigned i = 0, count = copy->periods->len; i < count; i++) {
        if (copy->is_written[i])
            continue;
        Span step = period_at(copy, i);
        int64_t number = (phase_ns + span_middle_ns(step)) / step_ns;
        while (i + 1 < count && !copy->is_written[i + 1] &&
               period_at(copy, i + 1).start_ns == step.end_ns &&
               (phase_ns + span_middle_ns(period_at(copy, i + 1))) / step_ns == number)
            step.end_ns = period_at(copy, ++i).end_ns;
        if (!copy_step(copy, step, error))
            return false;
    }
    return true;
}

static bool put_wanted(const Copy *copy, const char *sql, GHashTable *ids, GError **error)
{
    g_autoptr(sqlite3_stmt) insert = recording_query(copy->source, sql, NULL, 0, error);
    GError *fault = NULL;
    GHashTableIter each;
    g_hash_table_iter_init(&each, ids);
    for (void *id; insert && !fault && g_hash_table_iter_next(&each, &id, NULL);) {
        sqlite3_reset(insert);
        sqlite3_bind_int64(insert, 1, (RowId)GPOINTER_TO_SIZE(id));
        recording_next(copy->source, insert, &fault);
    }
    return insert && ended_without(fault, error);
}

static bool copy_code(const Copy *copy, GError **error)
{
    if (!recording_run(copy->source,
                       "DROP TABLE IF EXISTS temp.wanted; CREATE TEMP TABLE wanted"
                       " (kind TEXT, id INTEGER, PRIMARY KEY (kind, id)) WITHOUT ROWID",
                       error) ||
        !put_wanted(copy, "INSERT INTO wanted VALUES ('stack', ?)", copy->stacks, error) ||
        !put_wanted(copy, "INSERT INTO wanted VALUES ('process', ?)", copy->processes, error) ||
        !recording_run(copy->source, coarse_code_sql, error))
        return false;
    for (const char *const *table = code_tables; *table; table++) {
        bool is_inlined = g_str_equal(*table, "inlined");
        g_autofree char *choice =
            g_strdup_printf("WHERE %s IN (SELECT id FROM wanted WHERE kind = '%s')",
                            is_inlined ? "frame" : "id", is_inlined ? "frame" : *table);
        if (!table_copy(&(TableCopy){ *table, choice, "REPLACE" }, copy->source, copy->target,
                        error))
            return false;
    }
    return true;
}

// Which rows of a plain table the span needs.
static char *choose_rows(const Copy *copy, const char *table)
{
    int64_t start_ns = copy->settings.span.start_ns - GRACE_NS, end_ns = copy->settings.span.end_ns;
    g_autofree char *alive = g_strdup_printf(
        "WHERE (born_ns > %" PRId64 " OR gone_ns < %" PRId64 ") IS NOT 1", end_ns, start_ns);
    if (g_str_equal(table, "tenant") || g_str_equal(table, "vcpu"))
        return g_steal_pointer(&alive);
    if (g_str_equal(table, "warning"))
        return g_strdup_printf("WHERE (last_ns < %" PRId64 ") IS NOT 1 AND time_ns < %" PRId64
                               " AND (tenant IS NULL OR tenant IN (SELECT id FROM tenant %s))",
                               start_ns, end_ns, alive);
    if (g_str_equal(table, "incident"))
        return g_strdup_printf(
            "WHERE end_ns >= %" PRId64 " AND start_ns < %" PRId64 WORST_FIRST " LIMIT %" PRId64,
            start_ns, end_ns, LEAST_INCIDENTS + copy->settings.incident_bytes / BYTES_PER_INCIDENT);
    g_autofree char *columns = table_copy_list_columns(copy->target, table);
    return strstr(columns, "[tenant]")
               ? g_strdup_printf("WHERE tenant IN (SELECT id FROM tenant %s)", alive)
               : NULL;
}

static bool copy_plain_tables(const Copy *copy, GError **error)
{
    // Format 1 gets its times of birth with its first window.
    if (!recording_set_window(copy->source, copy->settings.span, error) ||
        !table_copy(&(TableCopy){ "meta", "WHERE key != 'note'", "REPLACE" }, copy->source,
                    copy->target, error))
        return false;
    g_auto(GStrv) tables = table_copy_list_plain(copy->target);
    for (char **table = tables; *table; table++) {
        g_autofree char *choice = choose_rows(copy, *table);
        if (!table_copy(&(TableCopy){ *table, choice, "REPLACE" }, copy->source, copy->target,
                        error))
            return false;
    }
    return run(copy, error,
               "REPLACE INTO name VALUES (%" PRId64 ", '" THINNED_COUNT "');"
               "REPLACE INTO meta VALUES ('finished', 1), ('endless', 1), ('step_ns', %" PRId64 ")",
               THINNED_NAME, copy->settings.step_ns);
}

static Copy copy_begin(Recording *source, Coarsening settings, sqlite3 *target)
{
    return (Copy){ source, settings, target, .stacks = g_hash_table_new(NULL, NULL),
                   .processes = g_hash_table_new(NULL, NULL) };
}

static bool fill(Recording *source, Coarsening settings, sqlite3 *target, GError **error)
{
    g_auto(Copy) copy = copy_begin(source, settings, target);
    copy.periods = recording_list_periods(source, settings.span, error);
    if (!copy.periods)
        return false;
    copy.is_written = g_new0(bool, copy.periods->len);
    return run(&copy, error, "PRAGMA synchronous = OFF; PRAGMA cache_size = -512; BEGIN") &&
           copy_plain_tables(&copy, error) && copy_incidents_whole(&copy, error) &&
           copy_steps(&copy, error) && copy_code(&copy, error) && run(&copy, error, "COMMIT");
}

static sqlite3 *open_target(const NewFile *spare, const char *earlier_path, GError **error)
{
    if (earlier_path) {
        g_autoptr(Recording) earlier = recording_open(earlier_path, error);
        return earlier ? database_copy(recording_database(earlier), spare->place, error) : NULL;
    }
    g_autoptr(sqlite3) target = NULL;
    if (vfs_open(spare->place, "", &target) == SQLITE_OK &&
        sqlite3_exec(target, "PRAGMA journal_mode = OFF", NULL, NULL, NULL) == SQLITE_OK &&
        database_lay_out(target) == SQLITE_OK)
        return g_steal_pointer(&target);
    table_copy_fail(target, error);
    return NULL;
}

bool coarse_copy_write(Recording *source, Coarsening coarsening, const char *path, bool appends,
                       GError **error)
{
    g_autoptr(GError) fault = NULL;
    g_autoptr(NewFile) spare = new_file_create_spare(path, &fault);
    sqlite3 *target = spare ? open_target(spare, appends ? path : NULL, &fault) : NULL;
    bool is_sound = !target || fill(source, coarsening, target, &fault) ||
                    fault->code == RECORDING_ERROR_UNWRITTEN;
    sqlite3_close(target);
    if (!fault && new_file_replace_durably(spare, path, &fault))
        return true;
    if (spare)
        new_file_discard(spare);
    if (!is_sound) {
        g_propagate_error(error, g_steal_pointer(&fault));
        return false;
    }
    g_auto(GStrv) cause_and_hint = g_strsplit(fault->message, HINT, 2);
    g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_UNWRITTEN,
                "cannot add to the history in %s: %s" HINT "make room on its disk", path,
                cause_and_hint[0]);
    return false;
}

bool coarse_copy_measure(Recording *source, Span span, int64_t *bytes, GError **error)
{
    g_autoptr(sqlite3) target = database_new();
    g_auto(Copy) copy = copy_begin(source, (Coarsening){ span }, target);
    sqlite3_int64 before = 0, after = 0;
    sqlite3_serialize(target, "main", &before, SQLITE_SERIALIZE_NOCOPY);
    if (!copy_step(&copy, span, error) || !copy_code(&copy, error))
        return false;
    sqlite3_serialize(target, "main", &after, SQLITE_SERIALIZE_NOCOPY);
    *bytes = MAX(after - before, copy.block_bytes);
    return true;
}
