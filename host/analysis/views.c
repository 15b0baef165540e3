#include "host/analysis/views.h"

#include "host/analysis/nearest.h"

// clang-format off
#define EACH_VIEW(X) \
    X(tenants) \
    X(vcpus) \
    X(steal) \
    X(waits) \
    X(stalls) \
    X(blocked) \
    X(exits) \
    X(devices) \
    X(processes) \
    X(threads) \
    X(functions) \
    X(callers) \
    X(cpus) \
    X(timeline) \
    X(findings) \
    X(incidents) \
    X(guests) \
    X(memory) \
    X(unmaps) \
    X(storage) \
    X(disks) \
    X(nets) \
    X(interrupts) \
    X(indirect) \
    X(counters) \
    X(quality)

#define DECLARE(name) extern const View name##_view;
#define POINT_TO(name) &name##_view,
EACH_VIEW(DECLARE)
const View *const all_views[] = { EACH_VIEW(POINT_TO) NULL };
// clang-format on

const char **views_names(bool only_with_diff)
{
    const char **names = g_new0(const char *, G_N_ELEMENTS(all_views)), **end = names;
    for (const View *const *view = all_views; *view; view++)
        if ((*view)->diff || !only_with_diff)
            *end++ = (*view)->name;
    return names;
}

const View *view_find(const char *name, GError **error)
{
    for (const View *const *view = all_views; *view; view++)
        if (g_str_equal((*view)->name, name))
            return *view;
    g_autofree const char **names = views_names(false);
    g_autofree char *hint = nearest_hint(name, names, "views");
    g_set_error(error, ANALYSIS_ERROR, 0, "%s: no such view" HINT "%s", name, hint);
    return NULL;
}

typedef Table *ReadFunc(Analysis *analysis, const char *view, sqlite3_stmt *query, GError **error);

static Table *select_view(Analysis *analysis, const View *view, ReadFunc *read, GError **error)
{
    sqlite3_stmt *query = recording_query(analysis_recording(analysis), view->sql, NULL, 0, error);
    return query ? read(analysis, view->name, query, error) : NULL;
}

static Table *make_table(Analysis *analysis, const View *view, ReadFunc *read, GError **error)
{
    Table *table =
        view->compute ? view->compute(analysis, error) : select_view(analysis, view, read, error);
    if (!table)
        return NULL;
    table_set_layout(table, view->layout);
    if (analysis_filter(analysis)->reason && !view->obeys_exit)
        table_warn(table, "--exit does not narrow %s; it narrows exits, devices and the samples",
                   view->name);
    if (analysis_filter(analysis)->process && !view->obeys_process)
        table_warn(table, "--process does not narrow %s; it narrows threads and the samples",
                   view->name);
    return table;
}

Table *view_rows(Analysis *analysis, const View *view, GError **error)
{
    return make_table(analysis, view, analysis_rows, error);
}

Table *view_table(Analysis *analysis, const char *name, GError **error)
{
    const View *view = view_find(name, error);
    return view ? view_rows(analysis, view, error) : NULL;
}

char *view_explain_blindness(Analysis *analysis, const View *view)
{
    g_autoptr(Table) why =
        view->blind ? analysis_select(analysis, view->blind, NULL, 0, NULL) : NULL;
    return why && table_length(why) > 0 ? g_strdup(table_cell(why, 0, 0).text) : NULL;
}

char *view_explain_empty(Analysis *analysis, const View *view)
{
    char *blindness = view_explain_blindness(analysis, view);
    if (blindness || !view->when_empty)
        return blindness;
    const Filter *filter = analysis_filter(analysis);
    bool is_narrowed = filter->tenants || filter->victim || (filter->reason && view->obeys_exit) ||
                       (filter->process && view->obeys_process);
    return g_strconcat(is_narrowed ? "within these filters, " : "", view->when_empty, NULL);
}

bool views_define(Analysis *analysis, GError **error)
{
    for (const View *const *view = all_views; *view; view++) {
        if (!(*view)->sql)
            continue;
        g_autofree char *create =
            g_strdup_printf("CREATE TEMP VIEW IF NOT EXISTS %s AS %s", (*view)->name, (*view)->sql);
        if (!recording_run(analysis_recording(analysis), create, error))
            return false;
    }
    return true;
}

Table *view_pages(Analysis *analysis, const View *view, GError **error)
{
    return make_table(analysis, view, analysis_pages, error);
}
