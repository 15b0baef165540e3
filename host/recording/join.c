#include "host/recording/join.h"

#include "base/clock.h"
#include "host/recording/code_tables.h"
#include "host/recording/database.h"
#include "host/recording/table_copy.h"

#include <inttypes.h>

extern const char join_ends_sql[];

#define MAX_TIME_NS (INT64_C(1) << 62) // so that no sum of two times overflows

typedef struct {
    Renumbering renumbering;
    Figure id;
    int64_t started_ns; // by the wall clock, as its latest file has it
    Span span;          // in its own time
} Run;

typedef struct {
    Recording *recording;
    Run *run;
    bool is_used;
} File;

typedef struct {
    Span span;
    File *file;
} Interval;

// The earliest row that has been seen of one tenant or vCPU.
typedef struct {
    RowId id;
    const Run *run;
} Sighting;

struct Join {
    sqlite3 *database;
    GPtrArray *recordings;
    GPtrArray *runs; // the latest first
    GPtrArray *warnings;
};

static void run_free(void *data)
{
    Run *run = data;
    g_hash_table_unref(run->renumbering.tenants);
    g_hash_table_unref(run->renumbering.vcpus);
    g_free(run);
}

static Run *add_to_run(Join *join, Recording *recording)
{
    Figure id = recording_run_id(recording);
    Span extent = span_intersect(recording_extent(recording), (Span){ 0, MAX_TIME_NS - 1 });
    Run *run = NULL;
    for (unsigned i = 0; i < join->runs->len; i++)
        if (((Run *)join->runs->pdata[i])->id == id)
            run = join->runs->pdata[i];
    if (!run) {
        run = g_new(Run, 1);
        *run = (Run){ { .tenants = g_hash_table_new(NULL, NULL),
                        .vcpus = g_hash_table_new(NULL, NULL) },
                      id,
                      .span = extent };
        g_ptr_array_add(join->runs, run);
    }
    if (extent.end_ns >= run->span.end_ns)
        run->started_ns = CLAMP(recording_meta_figure(recording, "started_ns"), 0, MAX_TIME_NS);
    run->span =
        (Span){ MIN(run->span.start_ns, extent.start_ns), MAX(run->span.end_ns, extent.end_ns) };
    return run;
}

static int compare_latest_run_first(const void *first, const void *second)
{
    const Run *a = *(Run *const *)first, *b = *(Run *const *)second;
    return (a->started_ns < b->started_ns) - (a->started_ns > b->started_ns);
}

static int64_t first_started_ns(const Join *join)
{
    return ((Run *)join->runs->pdata[join->runs->len - 1])->started_ns;
}

// The latest run is read the most, so it keeps its ids.
static void number_runs(Join *join)
{
    g_ptr_array_sort(join->runs, compare_latest_run_first);
    for (unsigned i = 0; i < join->runs->len; i++) {
        Run *run = join->runs->pdata[i];
        run->renumbering.base = (RowId)i << RUN_ID_BITS;
        run->renumbering.shift_ns = run->started_ns - first_started_ns(join);
    }
}

static void warn_of(Join *join, const GError *fault)
{
    if (fault)
        g_ptr_array_add(join->warnings,
                        g_strconcat("a file is left out, or part of it: ", fault->message, NULL));
}

static GArray *read_intervals(Join *join, File *file)
{
    GArray *intervals = g_array_new(false, false, sizeof(Interval));
    g_autoptr(GError) fault = NULL;
    g_autoptr(sqlite3_stmt) query = recording_query(
        file->recording, "SELECT start_ns, end_ns FROM interval ORDER BY 1", NULL, 0, &fault);
    for (int64_t end_ns = 0; query && recording_next(file->recording, query, &fault);) {
        Span span = { sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1) };
        if (span.start_ns < end_ns || span.end_ns <= span.start_ns || span.end_ns >= MAX_TIME_NS)
            continue;
        end_ns = span.end_ns;
        Interval interval = { span_shift(span, file->run->renumbering.shift_ns), file };
        g_array_append_val(intervals, interval);
    }
    warn_of(join, fault);
    return intervals;
}

static Span span_at(const GArray *intervals, unsigned index)
{
    return g_array_index(intervals, Interval, index).span;
}

// Finds those of INTERVALS that lie within SPAN.
static void find_within(const GArray *intervals, Span span, unsigned *first, unsigned *end)
{
    for (*first = intervals->len;
         *first > 0 && span_at(intervals, *first - 1).start_ns >= span.start_ns;)
        --*first;
    for (*end = *first; *end < intervals->len && span_at(intervals, *end).end_ns <= span.end_ns;)
        ++*end;
}

// An interval that FINER covers only in part stays, since its rows cannot be split.
static void overlay(GArray *all, const GArray *finer)
{
    if (finer->len == 0)
        return;
    Span room = { span_at(finer, 0).start_ns, span_at(finer, finer->len - 1).end_ns };
    unsigned first, end, finer_first, finer_end;
    find_within(all, room, &first, &end);
    if (first > 0)
        room.start_ns = MAX(room.start_ns, span_at(all, first - 1).end_ns);
    if (end < all->len)
        room.end_ns = MIN(room.end_ns, span_at(all, end).start_ns);
    find_within(finer, room, &finer_first, &finer_end);
    g_array_remove_range(all, first, end - first);
    g_array_insert_vals(all, first, &g_array_index(finer, Interval, finer_first),
                        finer_end - finer_first);
}

// Windows that end where these do are the quickest to read.
static void list_rollups(Join *join, const File *file, Span span)
{
    span = span_shift(span, -file->run->renumbering.shift_ns);
    g_autofree char *choice = g_strdup_printf(
        "WHERE series = 0 AND is_rollup = 1 AND start_ns >= %" PRId64 " AND end_ns <= %" PRId64,
        span.start_ns, span.end_ns);
    table_copy(&(TableCopy){ "block", choice, .renumbering = &file->run->renumbering,
                             .columns = "series, is_rollup, start_ns, end_ns, ''" },
               file->recording, join->database, NULL);
}

static void lay_out_time(Join *join, GArray *files, Pieces *pieces)
{
    g_autoptr(GArray) all = g_array_sized_new(false, false, sizeof(Interval), 1);
    for (unsigned i = 0; i < files->len; i++) {
        g_autoptr(GArray) own = read_intervals(join, &g_array_index(files, File, i));
        overlay(all, own);
    }

    g_autoptr(sqlite3_stmt) insert = NULL;
    sqlite3_prepare_v2(join->database, "INSERT INTO interval VALUES (?, ?)", -1, &insert, NULL);
    for (unsigned i = 0, first = 0; i < all->len; i++) {
        const Interval *each = &g_array_index(all, Interval, i);
        sqlite3_bind_int64(insert, 1, each->span.start_ns);
        sqlite3_bind_int64(insert, 2, each->span.end_ns);
        sqlite3_step(insert);
        sqlite3_reset(insert);
        if (i + 1 < all->len && each[1].file == each->file &&
            each[1].span.start_ns == each->span.end_ns)
            continue;
        Recording *recording = each->file->recording;
        Span span = { span_at(all, first).start_ns, each->span.end_ns };
        list_rollups(join, each->file, span);
        pieces_append(pieces, span, recording_database(recording), &each->file->run->renumbering,
                      recording_path(recording));
        each->file->is_used = true;
        first = i + 1;
    }
}

// Tells which rows of `tenant` or `vcpu` are those of a later run. ROWS gives an id, a tenant's id
// or 0, and text that says who it is. FIRSTS has a Sighting for each.
static void match_rows(const File *file, const char *rows_sql, GHashTable *known,
                       GHashTable *firsts)
{
    const Renumbering *renumbering = &file->run->renumbering;
    g_autoptr(sqlite3_stmt) rows = recording_query(file->recording, rows_sql, NULL, 0, NULL);
    while (rows && recording_next(file->recording, rows, NULL)) {
        RowId own = sqlite3_column_int64(rows, 0);
        if (own <= 0 || g_hash_table_contains(known, GSIZE_TO_POINTER(own)))
            continue;
        char *who = g_strdup_printf(
            "%" PRId64 " %s",
            renumbering_apply(renumbering, MEANS_TENANT, sqlite3_column_int64(rows, 1)),
            (const char *)sqlite3_column_text(rows, 2) ?: "");
        // Namesakes within one run stay apart.
        const Sighting *first = g_hash_table_lookup(firsts, who);
        Sighting ours = { renumbering_apply(renumbering, MEANS_ID, own), file->run };
        if (first && first->run != file->run)
            ours.id = first->id;
        g_hash_table_insert(known, GSIZE_TO_POINTER(own), GSIZE_TO_POINTER(ours.id));
        g_hash_table_insert(firsts, who, g_memdup2(&ours, sizeof ours));
    }
}

static void copy_tables(Join *join, const File *file, GHashTable *firsts)
{
    Renumbering *renumbering = &file->run->renumbering;
    g_autoptr(GError) fault = NULL;
    // Format 1 gets its times of birth with its first window.
    recording_set_window(file->recording, ALL_TIME, NULL);
    match_rows(file,
               "SELECT id, 0, quote(name) || quote(kind) || quote(runtime_id) FROM tenant"
               " ORDER BY id DESC",
               renumbering->tenants, firsts);
    match_rows(file, "SELECT id, tenant, vcpu FROM vcpu ORDER BY id DESC", renumbering->vcpus,
               firsts);

    g_auto(GStrv) tables = table_copy_list_plain(join->database);
    for (char **table = tables; *table; table++) {
        TableCopy copy = { *table, .renumbering = renumbering };
        if (g_str_equal(*table, "tenant") || g_str_equal(*table, "vcpu"))
            copy.on_conflict = "ON CONFLICT DO UPDATE SET born_ns = min(born_ns, excluded.born_ns)";
        table_copy(&copy, file->recording, join->database, fault ? NULL : &fault);
    }
    warn_of(join, fault);
}

static void run_script(Join *join, char *sql)
{
    sqlite3_exec(join->database, sql, NULL, NULL, NULL);
    sqlite3_free(sql);
}

static void list_overlaps(Join *join)
{
    int64_t end_ns = 0; // of the runs that began earlier
    for (unsigned i = join->runs->len; i-- > 0;) {
        const Run *run = join->runs->pdata[i];
        Span span = span_shift(run->span, run->renumbering.shift_ns);
        if (MIN(span.end_ns, end_ns) - span.start_ns > CLOCK_STEP_NS)
            run_script(join, sqlite3_mprintf("INSERT INTO overlap VALUES (%lld, %lld)",
                                             (long long)span.start_ns,
                                             (long long)MIN(span.end_ns, end_ns)));
        end_ns = MAX(end_ns, span.end_ns);
    }
}

// FILE is the run's latest.
static void describe_run(Join *join, const File *file)
{
    const Run *run = file->run;
    long long number = run->renumbering.base >> RUN_ID_BITS;
    Span span = span_shift(run->span, run->renumbering.shift_ns);
    table_copy(&(TableCopy){ "meta", "WHERE key != 'note' AND value NOT NULL" }, file->recording,
               join->database, NULL);
    run_script(join,
               sqlite3_mprintf("REPLACE INTO meta VALUES ('started_ns', %lld), ('endless', 1);"
                               "INSERT INTO run_meta SELECT %lld, * FROM meta; DELETE FROM meta;"
                               "INSERT INTO run VALUES (%lld, %lld, %lld)",
                               (long long)first_started_ns(join), number, number,
                               (long long)span.start_ns, (long long)span.end_ns));
}

static int compare_latest_file_first(const void *first, const void *second)
{
    const File *a = first, *b = second;
    int64_t a_ns = recording_extent(a->recording).end_ns;
    int64_t b_ns = recording_extent(b->recording).end_ns;
    return compare_latest_run_first(&a->run, &b->run)
               ?: (a->run->id < b->run->id) - (a->run->id > b->run->id)
               ?: (a_ns < b_ns) - (a_ns > b_ns);
}

// A later file knows more of the same row, such as when a tenant went.
static void gather_tables(Join *join, GArray *files)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(Part));
    g_array_sort(files, compare_latest_file_first);
    const File *last = NULL;
    for (unsigned i = 0; i < files->len; i++) {
        const File *file = &g_array_index(files, File, i);
        if (!file->is_used) {
            g_ptr_array_remove(join->recordings, file->recording);
            continue;
        }
        if (!last || file->run != last->run)
            describe_run(join, file);
        last = file;
        copy_tables(join, file, firsts);
        g_array_append_vals(parts, &(Part){ file->recording, &file->run->renumbering }, 1);
    }
    sqlite3_exec(join->database, join_ends_sql, NULL, NULL, NULL);
    g_autoptr(GError) fault = NULL;
    code_tables_define(join->database, parts, &fault);
    warn_of(join, fault);
}

Join *join_new(GPtrArray *recordings, const GPtrArray *faults, Pieces *pieces, GPtrArray *warnings)
{
    Join *join = g_new(Join, 1);
    *join =
        (Join){ database_new(), recordings, g_ptr_array_new_with_free_func(run_free), warnings };
    sqlite3_exec(join->database,
                 "BEGIN; CREATE TEMP TABLE run (id INTEGER PRIMARY KEY, start_ns, end_ns);"
                 "CREATE TEMP TABLE run_meta (run, key, value);"
                 "CREATE TEMP TABLE overlap (start_ns, end_ns)",
                 NULL, NULL, NULL);
    g_autoptr(GArray) files = g_array_new(false, false, sizeof(File));
    for (unsigned i = 0; i < recordings->len; i++) {
        Recording *recording = recordings->pdata[i];
        if (span_length_ns(recording_extent(recording)) > 0)
            g_array_append_vals(files, &(File){ recording, add_to_run(join, recording) }, 1);
    }
    for (unsigned i = 0; faults && i < faults->len; i++)
        warn_of(join, faults->pdata[i]);
    number_runs(join);
    list_overlaps(join);
    lay_out_time(join, files, pieces);
    gather_tables(join, files);
    sqlite3_exec(join->database, "COMMIT", NULL, NULL, NULL);
    return join;
}

void join_free(Join *join)
{
    g_ptr_array_unref(join->recordings);
    g_ptr_array_unref(join->runs);
    g_free(join);
}

sqlite3 *join_database(const Join *join)
{
    return join->database;
}
