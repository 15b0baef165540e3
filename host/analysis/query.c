#include "host/analysis/query.h"

#include "host/analysis/nearest.h"
#include "host/analysis/views.h"

#include <string.h>

static void bind_cell(sqlite3_stmt *insert, int place, Cell cell)
{
    if (cell.kind == CELL_NULL)
        sqlite3_bind_null(insert, place);
    else if (cell.kind == CELL_TEXT)
        sqlite3_bind_text(insert, place, cell.text, -1, SQLITE_STATIC);
    else if (cell.kind == CELL_REAL)
        sqlite3_bind_double(insert, place, cell.real);
    else
        sqlite3_bind_int64(insert, place, cell.integer);
}

static bool store_table(Recording *recording, const Table *table, GError **error)
{
    g_autoptr(GString) create = g_string_new(NULL);
    g_autoptr(GString) values = g_string_new(NULL);
    g_string_printf(create, "DROP TABLE IF EXISTS temp.%s; CREATE TEMP TABLE %s (",
                    table_view(table), table_view(table));
    g_string_printf(values, "INSERT INTO temp.%s VALUES (", table_view(table));
    for (unsigned column = 0; column < table_width(table); column++) {
        char after = column + 1 < table_width(table) ? ',' : ')';
        g_string_append_printf(create, "%s%c", table_column_name(table, column), after);
        g_string_append_printf(values, "?%c", after);
    }
    if (!recording_run(recording, create->str, error))
        return false;
    g_autoptr(sqlite3_stmt) insert = recording_query(recording, values->str, NULL, 0, error);
    if (!insert)
        return false;

    GError *fault = NULL;
    for (size_t row = 0; !fault && row < table_length(table); row++) {
        sqlite3_reset(insert);
        for (unsigned column = 0; column < table_width(table); column++)
            bind_cell(insert, column + 1, table_cell(table, row, column));
        recording_next(recording, insert, &fault);
    }
    return ended_without(fault, error);
}

// A view that C computes is stored whole, so only if the query names it.
static bool offer_view(Analysis *analysis, const View *view, const char *sql, GError **error)
{
    if (view->sql || !strcasestr(sql, view->name))
        return true;
    g_autoptr(Table) table = view_table(analysis, view->name, error);
    return table && store_table(analysis_recording(analysis), table, error);
}

static void explain_fault(const char *message, GError **error)
{
    static const char no_table[] = "no such table: ";
    g_autofree char *hint = NULL;
    if (g_str_has_prefix(message, no_table)) {
        g_autofree const char **names = views_names(false);
        hint = nearest_hint(message + strlen(no_table), names, "views");
    }
    g_set_error(error, ANALYSIS_ERROR, 0, "the query: %s" HINT "%s", message,
                hint ?: "SELECT * FROM VIEW LIMIT 1 shows the columns of a view");
}

static bool is_blank(sqlite3 *database, const char *sql)
{
    g_autoptr(sqlite3_stmt) statement = NULL;
    return sqlite3_prepare_v2(database, sql, -1, &statement, NULL) == SQLITE_OK && !statement;
}

Table *query_run(Analysis *analysis, const char *sql, GError **error)
{
    if (!views_define(analysis, error))
        return NULL;
    for (const View *const *view = all_views; *view; view++)
        if (!offer_view(analysis, *view, sql, error))
            return NULL;

    sqlite3 *database = recording_database(analysis_recording(analysis));
    g_autoptr(sqlite3_stmt) query = NULL;
    const char *rest;
    if (sqlite3_prepare_v2(database, sql, -1, &query, &rest) != SQLITE_OK) {
        explain_fault(sqlite3_errmsg(database), error);
        return NULL;
    }
    if (!query || !sqlite3_stmt_readonly(query) || sqlite3_column_count(query) == 0 ||
        !is_blank(database, rest)) {
        g_set_error(error, ANALYSIS_ERROR, 0,
                    "the query: a recording is read-only" HINT "give one SELECT statement");
        return NULL;
    }
    g_autoptr(GError) fault = NULL;
    Table *table = analysis_pages(analysis, "sql", g_steal_pointer(&query), &fault);
    // Any other code is the file's fault.
    if (fault && sqlite3_errcode(database) == SQLITE_ERROR)
        explain_fault(sqlite3_errmsg(database), error);
    else if (fault)
        g_propagate_error(error, g_steal_pointer(&fault));
    return table;
}
