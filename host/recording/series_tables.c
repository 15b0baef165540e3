#include "host/recording/series_tables.h"

#include "host/recording/virtual_table.h"

#include <string.h>

typedef struct {
    SeriesTables *tables;
    SeriesId id;
    bool is_over_time;
} TableSpec;

struct SeriesTables {
    sqlite3 *database;
    Pieces *pieces;
    GHashTable *names;         // text by id, read on first use
    GHashTable *aliases;       // the first id of each text that has several, by the others
    Tally *sums[SERIES_COUNT]; // over the window, made on first use
    TableSpec specs[SERIES_COUNT][2];
};

typedef struct {
    sqlite3_vtab base;
    const TableSpec *spec;
} Table;

typedef struct {
    sqlite3_vtab_cursor base;
    const TableSpec *spec;
    const Tally *rows; // the series' sums, or `block`
    size_t at;
    size_t end;

    GArray *blocks; // over time only
    guint next_block;
    Tally *block;
} Cursor;

enum {
    PLAN_SCAN,
    PLAN_LOOK_UP
};

// A name has an id in each epoch that used it, but its rows are to add up.
static Tally *merge_aliases(const TableSpec *spec, const Tally *rows)
{
    const Series *series = series_get(spec->id);
    Tally *merged = tally_new(series);
    for (size_t i = 0; i < tally_count(rows); i++) {
        int64_t row[SERIES_MAX_COLUMNS];
        memcpy(row, tally_row(rows, i), tally_width(rows) * sizeof(*row));
        for (unsigned column = 0; column < tally_width(rows); column++) {
            if (series->columns[column].kind != COLUMN_NAME)
                continue;
            void *id = GSIZE_TO_POINTER(row[column]);
            row[column] = GPOINTER_TO_SIZE(g_hash_table_lookup(spec->tables->aliases, id) ?: id);
        }
        tally_add(merged, row);
    }
    return merged;
}

static int need_sums(const TableSpec *spec)
{
    SeriesTables *tables = spec->tables;
    if (tables->sums[spec->id])
        return SQLITE_OK;

    g_autoptr(Tally) sums = tally_new(series_get(spec->id));
    int status = pieces_sum(tables->pieces, spec->id, sums);
    if (status != SQLITE_OK)
        return status;
    tables->sums[spec->id] =
        g_hash_table_size(tables->aliases) ? merge_aliases(spec, sums) : g_steal_pointer(&sums);
    tally_sort(tables->sums[spec->id]);
    return SQLITE_OK;
}

static int need_names(SeriesTables *tables)
{
    if (tables->names)
        return SQLITE_OK;

    g_autoptr(sqlite3_stmt) query = NULL;
    g_autoptr(GHashTable) names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    int status = sqlite3_prepare_v2(
        tables->database, "SELECT id, text, min(id) OVER (PARTITION BY text) FROM main.name", -1,
        &query, NULL);
    if (status != SQLITE_OK)
        return status;
    while ((status = sqlite3_step(query)) == SQLITE_ROW) {
        void *id = GSIZE_TO_POINTER(sqlite3_column_int64(query, 0));
        void *first_id = GSIZE_TO_POINTER(sqlite3_column_int64(query, 2));
        g_hash_table_insert(names, id, g_strdup((const char *)sqlite3_column_text(query, 1)));
        if (id != first_id)
            g_hash_table_insert(tables->aliases, id, first_id);
    }
    if (status != SQLITE_DONE)
        return status;
    tables->names = g_steal_pointer(&names);
    return SQLITE_OK;
}

static int table_connect(sqlite3 *database, void *data, G_GNUC_UNUSED int argc,
                         G_GNUC_UNUSED const char *const *argv, sqlite3_vtab **result,
                         G_GNUC_UNUSED char **message)
{
    const TableSpec *spec = data;
    const Series *series = series_get(spec->id);
    g_autoptr(GString) sql = g_string_new("CREATE TABLE x");
    for (unsigned i = 0; i < series_width(series); i++)
        g_string_append_printf(sql, "%c\"%s\" %s", i ? ',' : '(', series->columns[i].name,
                               series->columns[i].kind == COLUMN_NAME ? "TEXT" : "INTEGER");
    g_string_append(sql, spec->is_over_time ? ", start_ns INTEGER, end_ns INTEGER)" : ")");

    int status = sqlite3_declare_vtab(database, sql->str);
    if (status != SQLITE_OK)
        return status;
    sqlite3_vtab_config(database, SQLITE_VTAB_INNOCUOUS);
    Table *table = g_new0(Table, 1);
    table->spec = spec;
    *result = &table->base;
    return SQLITE_OK;
}

static int table_disconnect(sqlite3_vtab *table)
{
    g_free(table);
    return SQLITE_OK;
}

static int table_plan(sqlite3_vtab *base, sqlite3_index_info *plan)
{
    const TableSpec *spec = ((Table *)base)->spec;
    plan->idxNum = PLAN_SCAN;
    plan->estimatedRows = spec->is_over_time ? 10000000 : 10000;
    bool has_index = !spec->is_over_time && series_get(spec->id)->columns[0].kind != COLUMN_NAME;

    if (has_index && virtual_table_use_key(plan)) {
        plan->idxNum = PLAN_LOOK_UP;
        plan->estimatedRows = 4;
    }
    plan->estimatedCost = (double)plan->estimatedRows;
    return SQLITE_OK;
}

static int cursor_open(sqlite3_vtab *table, sqlite3_vtab_cursor **result)
{
    Cursor *cursor = g_new0(Cursor, 1);
    cursor->spec = ((Table *)table)->spec;
    if (cursor->spec->is_over_time) {
        cursor->blocks = g_array_new(false, false, sizeof(StoredBlock));
        cursor->rows = cursor->block = tally_new(series_get(cursor->spec->id));
    }
    *result = &cursor->base;
    return SQLITE_OK;
}

static int cursor_close(sqlite3_vtab_cursor *base)
{
    Cursor *cursor = (Cursor *)base;
    g_clear_pointer(&cursor->blocks, g_array_unref);
    g_clear_pointer(&cursor->block, tally_free);
    g_free(cursor);
    return SQLITE_OK;
}

static int cursor_enter_next_block(Cursor *cursor)
{
    int status = SQLITE_OK;
    tally_clear(cursor->block);
    while (status == SQLITE_OK && !tally_count(cursor->block) &&
           cursor->next_block < cursor->blocks->len)
        status = pieces_add(cursor->spec->tables->pieces,
                            &g_array_index(cursor->blocks, StoredBlock, cursor->next_block++),
                            cursor->block);
    cursor->at = 0;
    cursor->end = tally_count(cursor->block);
    return status;
}

static int cursor_start(sqlite3_vtab_cursor *base, int plan, G_GNUC_UNUSED const char *plan_text,
                        G_GNUC_UNUSED int argc, sqlite3_value **argv)
{
    Cursor *cursor = (Cursor *)base;
    const TableSpec *spec = cursor->spec;
    int status = need_names(spec->tables);
    if (status != SQLITE_OK)
        return status;

    if (spec->is_over_time) {
        // All are checked first, so that any damage is known before a row is shown.
        pieces_check_over_time(spec->tables->pieces, spec->id);
        status = pieces_list(spec->tables->pieces, spec->id, false, cursor->blocks);
        cursor->next_block = 0;
        return status == SQLITE_OK ? cursor_enter_next_block(cursor) : status;
    }

    if ((status = need_sums(spec)) != SQLITE_OK)
        return status;
    cursor->rows = spec->tables->sums[spec->id];
    cursor->at = 0;
    cursor->end = tally_count(cursor->rows);
    if (plan == PLAN_LOOK_UP) {
        int64_t key = sqlite3_value_int64(argv[0]);
        cursor->at = tally_find(cursor->rows, key);
        if (key < INT64_MAX)
            cursor->end = tally_find(cursor->rows, key + 1);
    }
    return SQLITE_OK;
}

static int cursor_next(sqlite3_vtab_cursor *base)
{
    Cursor *cursor = (Cursor *)base;
    cursor->at++;
    return cursor->at == cursor->end && cursor->blocks ? cursor_enter_next_block(cursor)
                                                       : SQLITE_OK;
}

static int cursor_is_at_end(sqlite3_vtab_cursor *base)
{
    Cursor *cursor = (Cursor *)base;
    return cursor->at >= cursor->end;
}

static int cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *result, int column)
{
    Cursor *cursor = (Cursor *)base;
    int width = (int)tally_width(cursor->rows);
    if (column >= width) {
        Span span = g_array_index(cursor->blocks, StoredBlock, cursor->next_block - 1).span;
        sqlite3_result_int64(result, column == width ? span.start_ns : span.end_ns);
        return SQLITE_OK;
    }

    int64_t value = tally_row(cursor->rows, cursor->at)[column];
    ColumnKind kind = series_get(cursor->spec->id)->columns[column].kind;
    GHashTable *names = cursor->spec->tables->names;
    if (kind == COLUMN_NAME)
        sqlite3_result_text(result, g_hash_table_lookup(names, GSIZE_TO_POINTER(value)), -1,
                            SQLITE_STATIC);
    else if (value >= (kind == COLUMN_ID ? 1 : 0))
        sqlite3_result_int64(result, value);
    return SQLITE_OK;
}

static int cursor_row_id(sqlite3_vtab_cursor *base, sqlite3_int64 *id)
{
    *id = (sqlite3_int64)((Cursor *)base)->at;
    return SQLITE_OK;
}

static const sqlite3_module module = {
    .xConnect = table_connect,
    .xDisconnect = table_disconnect,
    .xBestIndex = table_plan,
    .xOpen = cursor_open,
    .xClose = cursor_close,
    .xFilter = cursor_start,
    .xNext = cursor_next,
    .xEof = cursor_is_at_end,
    .xColumn = cursor_column,
    .xRowid = cursor_row_id,
};

SeriesTables *series_tables_new(sqlite3 *database, Pieces *pieces)
{
    SeriesTables *tables = g_new0(SeriesTables, 1);
    tables->database = database;
    tables->pieces = pieces;
    tables->aliases = g_hash_table_new(NULL, NULL);
    for (SeriesId id = 0; id < SERIES_COUNT; id++) {
        const char *name = series_get(id)->name;
        g_autofree char *over_time = g_strconcat(name, "_over_time", NULL);
        TableSpec *specs = tables->specs[id];
        specs[0] = (TableSpec){ tables, id, .is_over_time = false };
        specs[1] = (TableSpec){ tables, id, .is_over_time = true };
        sqlite3_create_module(database, name, &module, &specs[0]);
        sqlite3_create_module(database, over_time, &module, &specs[1]);
    }
    return tables;
}

void series_tables_forget_sums(SeriesTables *tables)
{
    for (SeriesId id = 0; id < SERIES_COUNT; id++)
        g_clear_pointer(&tables->sums[id], tally_free);
}

void series_tables_free(SeriesTables *tables)
{
    series_tables_forget_sums(tables);
    g_hash_table_unref(tables->aliases);
    g_clear_pointer(&tables->names, g_hash_table_unref);
    g_free(tables);
}
