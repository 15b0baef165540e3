#include "host/analysis/analysis.h"

#include "host/analysis/filter.h"
#include "host/analysis/findings/cpu_list.h"
#include "host/analysis/known_devices.h"
#include "host/analysis/percentile.h"
#include "host/analysis/window.h"

enum {
    PAGE_ROWS = 20000
};

struct Analysis {
    Recording *recording;
    Filter filter;
    char *report_command;
    WallClock clock;
    GPtrArray *warnings; // about how well the data fits the window
};

Recording *analysis_recording(const Analysis *analysis)
{
    return analysis->recording;
}

const Filter *analysis_filter(const Analysis *analysis)
{
    return &analysis->filter;
}

void analysis_set_report_command(Analysis *analysis, const char *command)
{
    g_free(analysis->report_command);
    analysis->report_command = g_strdup(command);
}

const char *analysis_report_command(const Analysis *analysis)
{
    return analysis->report_command ?: "virtprof report";
}

static Table *describe_window(Analysis *analysis, Table *table)
{
    table_set_duration(table, recording_duration(analysis->recording));
    table_set_clock(table, analysis->clock);
    const GPtrArray *warnings = recording_warnings(analysis->recording);
    for (unsigned i = 0; i < warnings->len; i++)
        table_warn(table, "%s", (const char *)warnings->pdata[i]);
    window_warn_of_damage(analysis->recording, table);
    for (unsigned i = 0; i < analysis->warnings->len; i++)
        table_warn(table, "%s", (const char *)analysis->warnings->pdata[i]);
    return table;
}

Table *analysis_table(Analysis *analysis, const char *view, const char *const *columns)
{
    return describe_window(analysis, table_new(view, columns));
}

static void add_value(Table *table, sqlite3_stmt *query, int column)
{
    switch (sqlite3_column_type(query, column)) {
    case SQLITE_INTEGER:
        table_add(table, (Cell){ CELL_INTEGER, .integer = sqlite3_column_int64(query, column) });
        break;
    case SQLITE_FLOAT:
        table_add_real(table, sqlite3_column_double(query, column));
        break;
    default:
        table_add_text(table, (const char *)sqlite3_column_text(query, column));
    }
}

typedef struct {
    Recording *recording;
    sqlite3_stmt *query; // NULL once it has ended
    size_t page_rows;
} Pager;

static bool fill_page(Table *table, void *data, GError **error)
{
    Pager *pager = data;
    GError *fault = NULL;
    for (size_t row = 0; pager->query && row < pager->page_rows; row++) {
        if (!recording_next(pager->recording, pager->query, &fault)) {
            g_clear_pointer(&pager->query, sqlite3_finalize);
            break;
        }
        for (unsigned column = 0; column < table_width(table); column++)
            add_value(table, pager->query, column);
    }
    return ended_without(fault, error);
}

static void free_pager(void *data)
{
    Pager *pager = data;
    sqlite3_finalize(pager->query);
    g_free(pager);
}

// A join may repeat a name, and a reader of JSON would keep only one of the values. So they are
// numbered, as SQLite does in a subquery.
static Table *table_for(const char *view, sqlite3_stmt *query)
{
    int width = sqlite3_column_count(query);
    g_auto(GStrv) columns = g_new0(char *, width + 1);
    for (int column = 0; column < width; column++) {
        const char *own = sqlite3_column_name(query, column);
        char *name = g_strdup(own);
        for (unsigned number = 1; g_strv_contains((const char *const *)columns, name); number++) {
            g_free(name);
            name = g_strdup_printf("%s:%u", own, number);
        }
        columns[column] = name;
    }
    return table_new(view, (const char *const *)columns);
}

Table *analysis_pages(Analysis *analysis, const char *view, sqlite3_stmt *query, GError **error)
{
    g_autoptr(Table) table = table_for(view, query);
    Pager *pager = g_new(Pager, 1);
    *pager = (Pager){ analysis->recording, query, PAGE_ROWS };
    table_set_pager(table, fill_page, pager, free_pager);
    return fill_page(table, pager, error) ? describe_window(analysis, g_steal_pointer(&table))
                                          : NULL;
}

Table *analysis_rows(Analysis *analysis, const char *view, sqlite3_stmt *query, GError **error)
{
    g_autoptr(Table) table = table_for(view, query);
    Pager pager = { analysis->recording, query, SIZE_MAX };
    return fill_page(table, &pager, error) ? describe_window(analysis, g_steal_pointer(&table))
                                           : NULL;
}

Table *analysis_select(Analysis *analysis, const char *sql, const Field *fields, size_t count,
                       GError **error)
{
    sqlite3_stmt *query = recording_query(analysis->recording, sql, fields, count, error);
    return query ? analysis_rows(analysis, "sql", query, error) : NULL;
}

bool analysis_has_row(Analysis *analysis, const char *sql)
{
    g_autoptr(Table) rows = analysis_select(analysis, sql, NULL, 0, NULL);
    return rows && table_length(rows) > 0;
}

bool analysis_refilter(Analysis *analysis, const Filter *filter, GError **error)
{
    analysis->filter = *filter;
    return filter_apply(analysis, error);
}

Analysis *analysis_new(Recording *recording, const Filter *filter, GError **error)
{
    static const Filter everything;
    filter = filter ?: &everything;
    g_autoptr(Analysis) analysis = g_new0(Analysis, 1);
    analysis->recording = recording;
    analysis->clock = wall_clock_of(recording);
    analysis->warnings = g_ptr_array_new_with_free_func(g_free);
    percentile_register(recording_database(recording));
    cpu_list_register(recording_database(recording));
    known_devices_register(recording_database(recording));
    if ((filter->from || filter->to) &&
        !window_choose(recording, filter, analysis->warnings, error))
        return NULL;
    recording_has_losses(recording); // finds the damage, so that queries can go around it
    window_warn(recording, analysis->warnings);
    if (!filter_define(recording, error) || !analysis_refilter(analysis, filter, error))
        return NULL;
    return g_steal_pointer(&analysis);
}

void analysis_free(Analysis *analysis)
{
    if (!analysis)
        return;
    g_ptr_array_unref(analysis->warnings);
    g_free(analysis->report_command);
    g_free(analysis);
}
