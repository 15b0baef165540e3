#include "host/recording/recording.h"

#include "host/recording/database.h"
#include "host/recording/format.h"
#include "host/recording/join.h"
#include "host/recording/series_tables.h"

extern const char format_1_sql[], format_1_births_sql[], find_intervals_sql[], join_meta_sql[],
    warnings_sql[];

// Detail and names lag behind the totals by up to this much.
#define UNFINISHED_NS (60 * NS_PER_S)

struct Recording {
    char *path;
    Place *place;
    sqlite3 *database;
    Join *join; // NULL for a single file
    GPtrArray *join_warnings;
    Pieces *pieces;
    SeriesTables *series;
    bool lacks_births; // they are worked out when a window first needs them
    Span extent;
    Span window;
    GPtrArray *warnings;
};

sqlite3_stmt *recording_query(Recording *recording, const char *sql, const Field *fields,
                              size_t count, GError **error)
{
    sqlite3_stmt *query = NULL;
    if (sqlite3_prepare_v2(recording->database, sql, -1, &query, NULL) != SQLITE_OK) {
        database_fail(recording->database, recording->path, error);
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        g_autofree char *parameter = g_strconcat(":", fields[i].name, NULL);
        int index = sqlite3_bind_parameter_index(query, parameter);
        if (index)
            field_bind(&fields[i], query, index);
    }
    return query;
}

bool recording_next(Recording *recording, sqlite3_stmt *query, GError **error)
{
    int status = sqlite3_step(query);
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        database_fail(recording->database, recording->path, error);
    return status == SQLITE_ROW;
}

bool recording_change(Recording *recording, const char *sql, const Field *fields, size_t count,
                      GError **error)
{
    GError *fault = NULL;
    g_autoptr(sqlite3_stmt) query = recording_query(recording, sql, fields, count, &fault);
    if (query)
        recording_next(recording, query, &fault);
    return ended_without(fault, error);
}

bool recording_run(Recording *recording, const char *sql, GError **error)
{
    return sqlite3_exec(recording->database, sql, NULL, NULL, NULL) == SQLITE_OK ||
           database_fail(recording->database, recording->path, error);
}

sqlite3 *recording_database(Recording *recording)
{
    return recording->database;
}

// How an interval must meet a span, as find_intervals.sql has it.
typedef enum {
    BY_MIDDLE,
    BY_HALF_A_SECOND,
    BY_TOUCH,
} Meeting;

// The span of the intervals that meet WANTED; empty if there are none.
static bool find_intervals(Recording *recording, Span wanted, Meeting meeting, Span *found,
                           GError **error)
{
    g_autoptr(sqlite3_stmt) query =
        recording_query(recording, find_intervals_sql,
                        FIELDS(field_bits("start", wanted.start_ns),
                               field_bits("end", wanted.end_ns), field_bits("meeting", meeting)),
                        error);
    if (!query || !recording_next(recording, query, error))
        return false;
    *found = (Span){ sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1) };
    return true;
}

static void *copy_text(const void *text, G_GNUC_UNUSED void *data)
{
    return g_strdup(text);
}

static bool read_warnings(Recording *recording, GError **error)
{
    g_autoptr(sqlite3_stmt) query = recording_query(recording, warnings_sql, NULL, 0, error);
    if (!query)
        return false;
    g_ptr_array_set_size(recording->warnings, 0);
    GError *fault = NULL;
    while (recording_next(recording, query, &fault))
        g_ptr_array_add(recording->warnings, g_strdup((const char *)sqlite3_column_text(query, 0)));
    if (!ended_without(fault, error))
        return false;

    g_ptr_array_extend(recording->warnings, recording->join_warnings, copy_text, NULL);
    if (recording_meta_figure(recording, "finished") != 1 &&
        recording_meta_figure(recording, "endless") != 1 &&
        recording->window.end_ns >= recording->extent.end_ns - UNFINISHED_NS)
        g_ptr_array_add(recording->warnings,
                        g_strdup("the recording is still being made, or was cut off: its last "
                                 "seconds may lack detail and names"));
    return true;
}

static bool apply_window(Recording *recording, Span window, GError **error)
{
    recording->window = window;
    pieces_set_window(recording->pieces, window);
    series_tables_forget_sums(recording->series);
    return (!recording->join || recording_run(recording, join_meta_sql, error)) &&
           read_warnings(recording, error);
}

bool recording_set_window(Recording *recording, Span span, GError **error)
{
    Span window;
    if (!find_intervals(recording, span, BY_MIDDLE, &window, error))
        return false;
    if (window.start_ns == window.end_ns && recording->extent.end_ns > 0) {
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED,
                    "no interval of the recording lies in that span of time");
        return false;
    }
    if (recording->lacks_births) {
        pieces_check_over_time(recording->pieces, SERIES_USAGE);
        if (!recording_run(recording, format_1_births_sql, error))
            return false;
    }
    recording->lacks_births = false;
    return apply_window(recording, window, error);
}

Span recording_window(const Recording *recording)
{
    return recording->window;
}

Span recording_extent(const Recording *recording)
{
    return recording->extent;
}

bool recording_widen(Recording *recording, Span span, Span *widened, GError **error)
{
    return find_intervals(recording, span, BY_HALF_A_SECOND, widened, error) &&
           (span_length_ns(*widened) > 0 ||
            find_intervals(recording, span, BY_TOUCH, widened, error));
}

// The fault of a piece is in its own database, and not in ours.
static bool check_status(const Recording *recording, int status, GError **error)
{
    if (status == SQLITE_OK)
        return true;
    if (!recording->join)
        return database_fail(recording->database, recording->path, error);
    g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED, "%s: %s", recording->path,
                sqlite3_errstr(status));
    return false;
}

GArray *recording_list_periods(Recording *recording, Span span, GError **error)
{
    g_autoptr(GArray) periods = g_array_new(false, false, sizeof(Span));
    int status = pieces_list_periods(recording->pieces, span, periods);
    return check_status(recording, status, error) ? g_steal_pointer(&periods) : NULL;
}

bool recording_set_periods(Recording *recording, Span span, GError **error)
{
    g_autoptr(GArray) periods = recording_list_periods(recording, span, error);
    if (!periods)
        return false;
    Span whole = { INT64_MAX, 0 };
    for (unsigned i = 0; i < periods->len; i++) {
        Span period = g_array_index(periods, Span, i);
        if (span_contains(span, (Span){ span_middle_ns(period), span_middle_ns(period) }))
            whole = (Span){ MIN(whole.start_ns, period.start_ns), period.end_ns };
    }
    return recording_set_window(recording, whole.end_ns ? whole : span, error);
}

bool recording_sum(Recording *recording, SeriesId series, Tally *tally, GError **error)
{
    return check_status(recording, pieces_sum(recording->pieces, series, tally), error);
}

int64_t recording_duration(const Recording *recording)
{
    return pieces_duration_ns(recording->pieces);
}

Span recording_first_gap(const Recording *recording)
{
    return pieces_first_gap(recording->pieces);
}

bool recording_is_joined(const Recording *recording)
{
    return recording->join;
}

const char *recording_path(const Recording *recording)
{
    return recording->path;
}

// The wall clock may be set during a run, and its start with it.
Figure recording_run_id(Recording *recording)
{
    Figure origin_ns = recording_meta_figure(recording, "origin_ns");
    return origin_ns != UNKNOWN ? origin_ns : recording_meta_figure(recording, "started_ns");
}

static sqlite3_stmt *find_meta(Recording *recording, const char *key)
{
    g_autoptr(sqlite3_stmt) query = recording_query(
        recording, "SELECT value FROM main.meta WHERE key = :key AND value NOT NULL",
        FIELDS(field_text("key", key)), NULL);
    return query && recording_next(recording, query, NULL) ? g_steal_pointer(&query) : NULL;
}

char *recording_meta_text(Recording *recording, const char *key)
{
    g_autoptr(sqlite3_stmt) row = find_meta(recording, key);
    return row ? g_strdup((const char *)sqlite3_column_text(row, 0)) : NULL;
}

Figure recording_meta_figure(Recording *recording, const char *key)
{
    g_autoptr(sqlite3_stmt) row = find_meta(recording, key);
    return row ? MAX(sqlite3_column_int64(row, 0), UNKNOWN) : UNKNOWN;
}

const GPtrArray *recording_warnings(Recording *recording)
{
    return recording->warnings;
}

GArray *recording_list_damage(Recording *recording)
{
    GArray *damage = g_array_new(false, false, sizeof(Damage));
    pieces_list_damage(recording->pieces, damage);
    return damage;
}

bool recording_has_losses(Recording *recording)
{
    return pieces_have_losses(recording->pieces);
}

static void sql_window_start(sqlite3_context *context, G_GNUC_UNUSED int argc,
                             G_GNUC_UNUSED sqlite3_value **argv)
{
    sqlite3_result_int64(context, recording_window(sqlite3_user_data(context)).start_ns);
}

static void sql_window_end(sqlite3_context *context, G_GNUC_UNUSED int argc,
                           G_GNUC_UNUSED sqlite3_value **argv)
{
    sqlite3_result_int64(context, recording_window(sqlite3_user_data(context)).end_ns);
}

static void sql_window_duration(sqlite3_context *context, G_GNUC_UNUSED int argc,
                                G_GNUC_UNUSED sqlite3_value **argv)
{
    sqlite3_result_int64(context, recording_duration(sqlite3_user_data(context)));
}

static bool define_window(Recording *recording, GError **error)
{
    int flags = SQLITE_UTF8 | SQLITE_INNOCUOUS;
    sqlite3_create_function(recording->database, "window_start", 0, flags, recording,
                            sql_window_start, NULL, NULL);
    sqlite3_create_function(recording->database, "window_end", 0, flags, recording, sql_window_end,
                            NULL, NULL);
    sqlite3_create_function(recording->database, "window_duration", 0, flags, recording,
                            sql_window_duration, NULL, NULL);
    return recording_run(recording,
                         "CREATE TEMP VIEW \"window\" (start_ns, end_ns, duration_ns) AS"
                         " SELECT window_start(), window_end(), window_duration()",
                         error);
}

// Those who look a key up take any failure for its absence.
static bool check_meta(Recording *recording, GError **error)
{
    return recording_run(recording, "SELECT * FROM main.meta", error);
}

static bool migrate(Recording *recording, GError **error)
{
    g_autoptr(sqlite3_stmt) version =
        recording_query(recording, "PRAGMA user_version", NULL, 0, error);
    if (!version || !recording_next(recording, version, error))
        return false;
    recording->lacks_births = sqlite3_column_int(version, 0) < 2;
    sqlite3_reset(version);
    return !recording->lacks_births || recording_run(recording, format_1_sql, error);
}

static Recording *recording_new(const char *path)
{
    Recording *recording = g_new0(Recording, 1);
    recording->path = g_strdup(path);
    recording->pieces = pieces_new();
    recording->warnings = g_ptr_array_new_with_free_func(g_free);
    recording->join_warnings = g_ptr_array_new_with_free_func(g_free);
    return recording;
}

static bool define_tables(Recording *recording, GError **error)
{
    recording->series = series_tables_new(recording->database, recording->pieces);
    return find_intervals(recording, ALL_TIME, BY_MIDDLE, &recording->extent, error) &&
           check_meta(recording, error) && define_window(recording, error) &&
           migrate(recording, error) && apply_window(recording, recording->extent, error);
}

static Recording *open_recording(const char *path, bool to_change, GError **error)
{
    static const Renumbering as_it_is;
    g_autoptr(Recording) recording = recording_new(path);
    recording->database = database_open(path, to_change, &recording->place, error);
    if (!recording->database)
        return NULL;
    pieces_append(recording->pieces, ALL_TIME, recording->database, &as_it_is, NULL);
    return define_tables(recording, error) ? g_steal_pointer(&recording) : NULL;
}

Recording *recording_join(const char *path, GPtrArray *files, const GPtrArray *faults,
                          GError **error)
{
    g_autoptr(Recording) recording = recording_new(path);
    recording->join = join_new(files, faults, recording->pieces, recording->join_warnings);
    recording->database = join_database(recording->join);
    return define_tables(recording, error) ? g_steal_pointer(&recording) : NULL;
}

Recording *recording_open(const char *path, GError **error)
{
    return open_recording(path, false, error);
}

Recording *recording_open_to_change(const char *path, GError **error)
{
    return open_recording(path, true, error);
}

bool recording_save(Recording *recording, GError **error)
{
    return recording_run(recording, "COMMIT", error);
}

void recording_free(Recording *recording)
{
    pieces_free(recording->pieces);
    sqlite3_close(recording->database);
    g_clear_pointer(&recording->join, join_free);
    g_ptr_array_unref(recording->join_warnings);
    g_clear_pointer(&recording->series, series_tables_free);
    g_ptr_array_unref(recording->warnings);
    g_clear_pointer(&recording->place, place_free);
    g_free(recording->path);
    g_free(recording);
}
