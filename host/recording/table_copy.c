#include "host/recording/table_copy.h"

const char *const code_tables[] = { "process", "stack", "inlined", "frame", "module", NULL };

char **table_copy_list_plain(sqlite3 *target)
{
    g_autoptr(GStrvBuilder) tables = g_strv_builder_new();
    g_autoptr(sqlite3_stmt) query = NULL;
    sqlite3_prepare_v2(target,
                       "SELECT name FROM main.sqlite_schema WHERE type = 'table'"
                       " AND name NOT IN ('meta', 'interval', 'block') ORDER BY rowid",
                       -1, &query, NULL);
    while (sqlite3_step(query) == SQLITE_ROW) {
        const char *name = (const char *)sqlite3_column_text(query, 0);
        if (!g_strv_contains(code_tables, name))
            g_strv_builder_add(tables, name);
    }
    return g_strv_builder_end(tables);
}

char *table_copy_list_columns(sqlite3 *target, const char *table)
{
    g_autoptr(sqlite3_stmt) query = NULL;
    sqlite3_prepare_v2(target, "SELECT group_concat('[' || name || ']') FROM pragma_table_info(?)",
                       -1, &query, NULL);
    sqlite3_bind_text(query, 1, table, -1, SQLITE_STATIC);
    sqlite3_step(query);
    return g_strdup((const char *)sqlite3_column_text(query, 0) ?: "");
}

bool table_copy_fail(sqlite3 *target, GError **error)
{
    g_set_error_literal(error, RECORDING_ERROR, RECORDING_ERROR_UNWRITTEN, sqlite3_errmsg(target));
    return false;
}

static sqlite3_stmt *prepare_insert(const TableCopy *copy, sqlite3 *target, int width)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "%s INTO main.%s VALUES (?", copy->verb ?: "INSERT OR IGNORE",
                    copy->table);
    for (int column = 1; column < width; column++)
        g_string_append(sql, ",?");
    g_string_append_printf(sql, ") %s", copy->on_conflict ?: "");
    sqlite3_stmt *insert = NULL;
    sqlite3_prepare_v2(target, sql->str, -1, &insert, NULL);
    return insert;
}

bool table_copy(const TableCopy *copy, Recording *source, sqlite3 *target, GError **error)
{
    g_autofree char *columns = table_copy_list_columns(target, copy->table);
    g_autofree char *sql = g_strdup_printf("SELECT %s FROM %s %s", copy->columns ?: columns,
                                           copy->table, copy->choice ?: "");
    g_autoptr(sqlite3_stmt) rows = recording_query(source, sql, NULL, 0, error);
    if (!rows)
        return false;
    int width = sqlite3_column_count(rows);
    g_autoptr(sqlite3_stmt) insert = prepare_insert(copy, target, width);
    if (!insert)
        return table_copy_fail(target, error);
    g_autofree Meaning *meanings = g_new0(Meaning, width);
    for (int column = 0; copy->renumbering && column < width; column++)
        meanings[column] = renumbering_meaning(copy->table, sqlite3_column_name(rows, column));

    GError *fault = NULL;
    while (recording_next(source, rows, &fault)) {
        for (int column = 0; column < width; column++) {
            if (meanings[column] && sqlite3_column_type(rows, column) == SQLITE_INTEGER)
                sqlite3_bind_int64(insert, column + 1,
                                   renumbering_apply(copy->renumbering, meanings[column],
                                                     sqlite3_column_int64(rows, column)));
            else
                sqlite3_bind_value(insert, column + 1, sqlite3_column_value(rows, column));
        }
        // Only a damaged source has a row that the schema refuses.
        int status = sqlite3_step(insert);
        if (status != SQLITE_DONE && status != SQLITE_CONSTRAINT && status != SQLITE_MISMATCH)
            return table_copy_fail(target, error);
        sqlite3_reset(insert);
    }
    return ended_without(fault, error);
}
