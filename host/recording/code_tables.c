#include "host/recording/code_tables.h"

#include "host/recording/database.h"
#include "host/recording/table_copy.h"
#include "host/recording/virtual_table.h"

// One part's rows of a table. Rows are found by their first column, the key.
typedef struct {
    Part part;
    RowId least, most;  // of its keys, renumbered
    sqlite3_stmt *rows; // with a key
    sqlite3_stmt *next; // key after a key
} Share;

typedef struct {
    sqlite3_vtab base;
    const char *name;
    char *columns;
    GArray *meanings;
    GArray *shares;
} CodeTable;

typedef struct {
    sqlite3_vtab_cursor base;
    CodeTable *table;
    const Share *share;
    GPtrArray *values; // of all the rows with the present key
    unsigned at;       // the first value of the present row
    RowId key;
    RowId *next_keys; // in a scan: each share's first after `key`, as last seen
} Cursor;

enum {
    PLAN_SCAN,
    PLAN_LOOK_UP
};

#define NO_KEY INT64_MAX

static void share_clear(void *data)
{
    Share *share = data;
    sqlite3_finalize(share->rows);
    sqlite3_finalize(share->next);
}

static void code_table_free(void *data)
{
    CodeTable *table = data;
    g_array_unref(table->shares);
    g_array_unref(table->meanings);
    g_free(table->columns);
    g_free(table);
}

G_GNUC_PRINTF(2, 3) static sqlite3_stmt *prepare(const Part *part, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return recording_query(part->recording, sql, NULL, 0, NULL);
}

static bool add_share(CodeTable *table, const Part *part, const char *key)
{
    const char *name = table->name;
    g_autoptr(sqlite3_stmt) range = prepare(
        part, "SELECT (SELECT min(%s) FROM %s), (SELECT max(%s) FROM %s)", key, name, key, name);
    if (!range || !recording_next(part->recording, range, NULL))
        return false;
    Share share = {
        *part,
        renumbering_apply(part->renumbering, MEANS_ID, sqlite3_column_int64(range, 0)),
        renumbering_apply(part->renumbering, MEANS_ID, sqlite3_column_int64(range, 1)),
        prepare(part, "SELECT %s FROM %s WHERE %s = ?", table->columns, name, key),
        prepare(part, "SELECT min(%s) FROM %s WHERE %s > ?", key, name, key),
    };
    bool is_readable = share.rows && share.next;
    if (is_readable && share.least > 0)
        g_array_append_val(table->shares, share);
    else
        share_clear(&share);
    return is_readable;
}

static int table_connect(sqlite3 *database, void *data, G_GNUC_UNUSED int argc,
                         G_GNUC_UNUSED const char *const *argv, sqlite3_vtab **result,
                         G_GNUC_UNUSED char **message)
{
    CodeTable *table = data;
    g_autofree char *sql = g_strdup_printf("CREATE TABLE x (%s)", table->columns);
    *result = &table->base;
    sqlite3_vtab_config(database, SQLITE_VTAB_INNOCUOUS);
    return sqlite3_declare_vtab(database, sql);
}

static int table_disconnect(G_GNUC_UNUSED sqlite3_vtab *table)
{
    return SQLITE_OK;
}

static int table_plan(G_GNUC_UNUSED sqlite3_vtab *table, sqlite3_index_info *plan)
{
    plan->idxNum = virtual_table_use_key(plan) ? PLAN_LOOK_UP : PLAN_SCAN;
    plan->estimatedRows = plan->idxNum == PLAN_LOOK_UP ? 1 : 10000000;
    plan->estimatedCost = (double)plan->estimatedRows;
    return SQLITE_OK;
}

static void value_free(void *value)
{
    sqlite3_value_free(value);
}

static int cursor_open(sqlite3_vtab *table, sqlite3_vtab_cursor **result)
{
    Cursor *cursor = g_new0(Cursor, 1);
    cursor->table = (CodeTable *)table;
    cursor->values = g_ptr_array_new_with_free_func(value_free);
    *result = &cursor->base;
    return SQLITE_OK;
}

static int cursor_close(sqlite3_vtab_cursor *base)
{
    Cursor *cursor = (Cursor *)base;
    g_ptr_array_unref(cursor->values);
    g_free(cursor->next_keys);
    g_free(cursor);
    return SQLITE_OK;
}

// The values are copied, since cursors share the statements.
static int cursor_load(Cursor *cursor, RowId key)
{
    const CodeTable *table = cursor->table;
    g_ptr_array_set_size(cursor->values, 0);
    cursor->at = 0;
    cursor->key = key;
    int status = SQLITE_OK;
    for (unsigned i = 0; status == SQLITE_OK && !cursor->values->len && i < table->shares->len;
         i++) {
        const Share *share = cursor->share = &g_array_index(table->shares, Share, i);
        if (key < share->least || key > share->most)
            continue;
        sqlite3_bind_int64(share->rows, 1, key - share->part.renumbering->base);
        while (sqlite3_step(share->rows) == SQLITE_ROW)
            for (unsigned column = 0; column < table->meanings->len; column++)
                g_ptr_array_add(cursor->values,
                                sqlite3_value_dup(sqlite3_column_value(share->rows, (int)column)));
        status = sqlite3_reset(share->rows);
    }
    return status;
}

static RowId find_next_key(const Share *share, RowId after)
{
    if (after < share->least || after >= share->most)
        return after < share->least ? share->least : NO_KEY;
    RowId base = share->part.renumbering->base;
    sqlite3_bind_int64(share->next, 1, after - base);
    RowId own = sqlite3_step(share->next) == SQLITE_ROW ? sqlite3_column_int64(share->next, 0) : 0;
    sqlite3_reset(share->next);
    return own > after - base && own <= share->most - base ? base + own : NO_KEY;
}

static int cursor_load_next_key(Cursor *cursor)
{
    const GArray *shares = cursor->table->shares;
    RowId key = NO_KEY;
    for (unsigned i = 0; i < shares->len; i++) {
        if (cursor->next_keys[i] <= cursor->key)
            cursor->next_keys[i] = find_next_key(&g_array_index(shares, Share, i), cursor->key);
        key = MIN(key, cursor->next_keys[i]);
    }
    return cursor_load(cursor, key);
}

static int cursor_start(sqlite3_vtab_cursor *base, int plan, G_GNUC_UNUSED const char *plan_text,
                        G_GNUC_UNUSED int argc, sqlite3_value **argv)
{
    Cursor *cursor = (Cursor *)base;
    g_clear_pointer(&cursor->next_keys, g_free);
    if (plan == PLAN_LOOK_UP)
        return cursor_load(cursor, sqlite3_value_int64(argv[0]));
    cursor->next_keys = g_new0(RowId, cursor->table->shares->len);
    cursor->key = 0;
    return cursor_load_next_key(cursor);
}

static int cursor_is_at_end(sqlite3_vtab_cursor *base)
{
    Cursor *cursor = (Cursor *)base;
    return cursor->at >= cursor->values->len;
}

static int cursor_next(sqlite3_vtab_cursor *base)
{
    Cursor *cursor = (Cursor *)base;
    cursor->at += cursor->table->meanings->len;
    return cursor->next_keys && cursor_is_at_end(base) ? cursor_load_next_key(cursor) : SQLITE_OK;
}

static int cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *result, int column)
{
    Cursor *cursor = (Cursor *)base;
    sqlite3_value *value = cursor->values->pdata[cursor->at + column];
    if (sqlite3_value_type(value) == SQLITE_INTEGER)
        sqlite3_result_int64(
            result, renumbering_apply(cursor->share->part.renumbering,
                                      g_array_index(cursor->table->meanings, Meaning, column),
                                      sqlite3_value_int64(value)));
    else
        sqlite3_result_value(result, value);
    return SQLITE_OK;
}

static int cursor_row_id(sqlite3_vtab_cursor *base, sqlite3_int64 *id)
{
    Cursor *cursor = (Cursor *)base;
    *id = cursor->key % (INT64_MAX / 8192) * 4096 + cursor->at;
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

static CodeTable *code_table_new(sqlite3 *database, const char *name, const GArray *parts,
                                 GError **error)
{
    CodeTable *table = g_new(CodeTable, 1);
    *table = (CodeTable){ .name = name,
                          .columns = table_copy_list_columns(database, name),
                          .meanings = g_array_new(false, false, sizeof(Meaning)),
                          .shares = g_array_new(false, false, sizeof(Share)) };
    g_array_set_clear_func(table->shares, share_clear);

    g_autofree char *sql = g_strconcat("SELECT * FROM ", name, NULL);
    g_autoptr(sqlite3_stmt) model = NULL;
    sqlite3_prepare_v2(database, sql, -1, &model, NULL);
    for (int column = 0; column < sqlite3_column_count(model); column++) {
        Meaning meaning = renumbering_meaning(name, sqlite3_column_name(model, column));
        g_array_append_val(table->meanings, meaning);
    }
    for (unsigned i = 0; i < parts->len; i++) {
        const Part *part = &g_array_index(parts, Part, i);
        if (!add_share(table, part, sqlite3_column_name(model, 0)) && !*error)
            database_fail(recording_database(part->recording), recording_path(part->recording),
                          error);
    }
    return table;
}

bool code_tables_define(sqlite3 *database, const GArray *parts, GError **error)
{
    GError *fault = NULL;
    for (const char *const *name = code_tables; *name; name++) {
        CodeTable *table = code_table_new(database, *name, parts, &fault);
        g_autofree char *drop = g_strconcat("DROP TABLE ", *name, NULL);
        sqlite3_exec(database, drop, NULL, NULL, NULL);
        sqlite3_create_module_v2(database, *name, &module, table, code_table_free);
    }
    return ended_without(fault, error);
}
