#include "host/analysis/incident_list.h"

#include "host/analysis/findings.h"
#include "host/analysis/views/view.h"

#include <math.h>

extern const char incident_list_sql[];
extern const View incidents_view;

Span incident_span(const Table *incidents, size_t row)
{
    return (Span){ table_figure(incidents, row, "start_ns"),
                   table_figure(incidents, row, "end_ns") };
}

bool incident_is_critical(const Table *incidents, size_t row)
{
    return !g_strcmp0(table_text(incidents, row, "severity"), "critical");
}

static void add_rows(Table *incidents, const Table *from)
{
    for (size_t row = 0; row < table_length(from); row++) {
        for (unsigned column = 0; column < table_width(incidents); column++) {
            int source = table_column(from, table_column_name(incidents, column));
            if (source >= 0)
                table_add(incidents, table_cell(from, row, source));
            else
                table_add_figure(incidents, span_length_ns(incident_span(from, row)));
        }
    }
}

// The start of the window, as far as nobody logged its incidents.
static Span find_unlogged(Analysis *analysis)
{
    Recording *recording = analysis_recording(analysis);
    Span window = recording_window(recording);
    if (recording_meta_figure(recording, "logs_incidents") == 1 &&
        recording_meta_figure(recording, "endless") == 1)
        return (Span){ window.start_ns, window.start_ns };
    g_autoptr(Table) runs =
        recording_is_joined(recording)
            ? analysis_select(analysis,
                              "SELECT max(end_ns) AS end_ns FROM run WHERE id NOT IN"
                              " (SELECT run FROM run_meta WHERE key = 'logs_incidents')",
                              NULL, 0, NULL)
            : NULL;
    return runs ? span_intersect(window, (Span){ 0, table_figure(runs, 0, "end_ns") }) : window;
}

bool incident_list_has_logged(Analysis *analysis)
{
    return analysis_has_row(analysis, incident_list_sql);
}

static bool add_logged(Analysis *analysis, Table *incidents, GError **error)
{
    g_autoptr(Table) logged = analysis_select(analysis, incident_list_sql, NULL, 0, error);
    if (logged)
        add_rows(incidents, logged);
    return logged;
}

static bool add_judged(Analysis *analysis, Span span, Table *incidents, GError **error)
{
    Recording *recording = analysis_recording(analysis);
    Span window = recording_window(recording);
    bool moves = span.end_ns < window.end_ns;
    if (moves && !recording_set_window(recording, span, error))
        return false;
    recording_has_losses(recording);
    g_autoptr(Table) faults = findings_list_faults(analysis, error);
    if (!faults)
        return false;
    add_rows(incidents, faults);
    for (unsigned i = 0; !moves && i < table_warnings(faults)->len; i++)
        table_warn(incidents, "%s", (const char *)table_warnings(faults)->pdata[i]);
    return !moves || recording_set_window(recording, window, error);
}

Table *incident_list(Analysis *analysis, GError **error)
{
    g_autoptr(Table) incidents =
        analysis_table(analysis, "incidents",
                       COLUMNS("start_ns", "end_ns", "duration_ns", "severity", "code", "tenant",
                               "tenant_key", "culprit", "culprit_key", "lost_fraction", "finding"));
    table_set_layout(incidents, incidents_view.layout);
    Span unlogged = find_unlogged(analysis);
    if (unlogged.end_ns < recording_window(analysis_recording(analysis)).end_ns &&
        !add_logged(analysis, incidents, error))
        return NULL;
    if (span_length_ns(unlogged) > 0 && !add_judged(analysis, unlogged, incidents, error))
        return NULL;
    table_sort(incidents, "start_ns", false);
    return g_steal_pointer(&incidents);
}

// Trouble that goes on is nothing new after its first minute, and must not crowd events out.
static double weigh(const Table *incidents, size_t row)
{
    return fmax(table_real(incidents, row, "lost_fraction"), 0) *
           fmin(table_real(incidents, row, "duration_ns"), 60e9);
}

static int compare_worst_first(const void *first, const void *second, void *incidents)
{
    size_t a = *(const size_t *)first, b = *(const size_t *)second;
    return incident_is_critical(incidents, b) - incident_is_critical(incidents, a)
               ?: (weigh(incidents, a) < weigh(incidents, b)) -
                      (weigh(incidents, a) > weigh(incidents, b));
}

static bool has_event(const Table *chosen, const Table *incidents, size_t row)
{
    for (size_t other = 0; other < table_length(chosen); other++)
        if (span_overlaps(incident_span(chosen, other), incident_span(incidents, row)) &&
            !g_strcmp0(table_text(chosen, other, "code"), table_text(incidents, row, "code")) &&
            !g_strcmp0(table_text(chosen, other, "culprit_key"),
                       table_text(incidents, row, "culprit_key")))
            return true;
    return false;
}

Table *incident_list_worst(const Table *incidents, size_t count)
{
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(size_t));
    for (size_t row = 0; row < table_length(incidents); row++)
        g_array_append_val(rows, row);
    g_array_sort_with_data(rows, compare_worst_first, (void *)incidents);
    Table *worst = table_new_like(incidents);
    for (unsigned i = 0; i < rows->len && table_length(worst) < count; i++)
        if (!has_event(worst, incidents, g_array_index(rows, size_t, i)))
            table_add_row(worst, incidents, g_array_index(rows, size_t, i));
    table_sort(worst, "start_ns", false);
    return worst;
}
