#include "host/analysis/analysis.h"

#include "host/analysis/filter.h"
#include "host/analysis/findings/cpu_list.h"
#include "host/analysis/known_devices.h"
#include "host/analysis/percentile.h"
#include "host/analysis/periods.h"
#include "host/analysis/time_option.h"
#include "host/analysis/units.h"

enum {
    PAGE_ROWS = 20000
};

struct Analysis {
    Recording *recording;
    Filter filter;
    char *report_command;
    int64_t cut_ns; // of the window, which lies in no whole detail period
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
    Span window = recording_window(analysis->recording);
    table_set_duration(table, window.end_ns - window.start_ns);
    const GPtrArray *warnings = recording_warnings(analysis->recording);
    for (unsigned i = 0; i < warnings->len; i++)
        table_warn(table, "%s", (const char *)warnings->pdata[i]);
    if (analysis->cut_ns > 0)
        table_warn(table,
                   "--from or --to cuts a detail period, so %s of these %s have totals, but no "
                   "blame or exits" HINT "widen the window",
                   units_duration(analysis->cut_ns).text,
                   units_duration(table_duration(table)).text);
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

static bool set_window(Recording *recording, const Filter *filter, GError **error)
{
    Span extent = recording_extent(recording), span = extent;
    Figure started_ns = recording_meta_figure(recording, "started_ns");
    if (filter->from && !time_option_parse(filter->from, extent, started_ns, &span.start_ns, error))
        return false;
    if (filter->to && !time_option_parse(filter->to, extent, started_ns, &span.end_ns, error))
        return false;
    if (MAX(span.start_ns, extent.start_ns) < MIN(span.end_ns, extent.end_ns))
        return recording_set_window(recording, span, error);
    g_set_error(error, ANALYSIS_ERROR, 0,
                "the recording has nothing from %.1f s to %.1f s" HINT "it covers %.1f s to %.1f s",
                span.start_ns / 1e9, span.end_ns / 1e9, extent.start_ns / 1e9, extent.end_ns / 1e9);
    return false;
}

static bool measure_cut(Analysis *analysis, GError **error)
{
    g_autoptr(GArray) periods = periods_list(analysis->recording, error);
    Span window = recording_window(analysis->recording);
    analysis->cut_ns = window.end_ns - window.start_ns;
    for (unsigned i = 0; periods && i < periods->len; i++) {
        Span period = g_array_index(periods, Span, i);
        if (period.start_ns >= window.start_ns && period.end_ns <= window.end_ns)
            analysis->cut_ns -= period.end_ns - period.start_ns;
    }
    return periods;
}

Analysis *analysis_new(Recording *recording, const Filter *filter, GError **error)
{
    static const Filter everything;
    filter = filter ?: &everything;
    g_autoptr(Analysis) analysis = g_new0(Analysis, 1);
    analysis->recording = recording;
    percentile_register(recording_database(recording));
    cpu_list_register(recording_database(recording));
    known_devices_register(recording_database(recording));
    if ((filter->from || filter->to) &&
        !(set_window(recording, filter, error) && measure_cut(analysis, error)))
        return NULL;
    recording_has_losses(recording); // finds the damage, so that queries can go around it
    if (!filter_define(recording, error) || !analysis_refilter(analysis, filter, error))
        return NULL;
    return g_steal_pointer(&analysis);
}

void analysis_free(Analysis *analysis)
{
    if (analysis)
        g_free(analysis->report_command);
    g_free(analysis);
}
