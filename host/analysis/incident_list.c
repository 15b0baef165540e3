#include "host/analysis/incident_list.h"

#include "host/analysis/findings.h"
#include "host/analysis/findings/rule.h"
#include "host/analysis/views/view.h"

#include <math.h>

extern const char incident_list_sql[];
extern const View incidents_view;

// At its start virtprof has to find every tenant, and name all their code.
#define START_UP_NS (30 * NS_PER_S)

// The log of a run lags by the gap between two looks, and by the period that brings it to the disk.
#define LOG_LAG_NS (60 * NS_PER_S)

Span incident_span(const Table *incidents, size_t row)
{
    return (Span){ table_figure(incidents, row, "start_ns"),
                   table_figure(incidents, row, "end_ns") };
}

bool incident_is_critical(const Table *incidents, size_t row)
{
    return !g_strcmp0(table_text(incidents, row, "severity"), "critical");
}

bool incident_is_our_start(Analysis *analysis, const Table *incidents, size_t row,
                           int64_t run_start_ns)
{
    if (table_figure(incidents, row, "end_ns") > run_start_ns + START_UP_NS)
        return false;
    g_autoptr(Table) own = analysis_select(
        analysis, "SELECT 1 FROM tenant WHERE key = :culprit AND runtime = '" OWN_RUNTIME "'",
        FIELDS(field_text("culprit", table_text(incidents, row, "culprit_key"))), NULL);
    return own && table_length(own) > 0;
}

bool incident_is_among(const Table *others, const Table *incidents, size_t row, const char *column)
{
    for (size_t other = 0; other < table_length(others); other++)
        if (span_overlaps(incident_span(others, other), incident_span(incidents, row)) &&
            !g_strcmp0(table_text(others, other, "code"), table_text(incidents, row, "code")) &&
            !g_strcmp0(table_text(others, other, column), table_text(incidents, row, column)))
            return true;
    return false;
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
    bool moves = !span_contains(span, window);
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

static bool add_end_of_run(Analysis *analysis, Span run, Table *incidents, GError **error)
{
    Recording *recording = analysis_recording(analysis);
    Span end = { MAX(run.end_ns - LOG_LAG_NS, run.start_ns), run.end_ns };
    g_autoptr(GArray) periods = recording_list_periods(recording, end, error);
    if (!periods || periods->len == 0)
        return periods;
    end.start_ns = g_array_index(periods, Span, 0).start_ns;
    end = span_intersect(end, recording_window(recording));
    g_autoptr(Table) judged = table_new_like(incidents);
    if (span_length_ns(end) > 0 && !add_judged(analysis, end, judged, error))
        return false;
    g_autoptr(Table) news = table_new_like(incidents);
    for (size_t row = 0; row < table_length(judged); row++)
        if (!incident_is_among(incidents, judged, row, "tenant_key") &&
            !incident_is_our_start(analysis, judged, row, run.start_ns))
            table_add_row(news, judged, row);
    add_rows(incidents, news);
    return true;
}

// What the logs lack of a run that still goes on, or was killed.
static bool add_unfinished(Analysis *analysis, Table *incidents, GError **error)
{
    g_autoptr(Table) runs = analysis_select(
        analysis,
        "SELECT run.start_ns, run.end_ns FROM run, window AS w"
        " WHERE run.start_ns < w.end_ns AND run.end_ns > w.start_ns"
        " AND id IN (SELECT run FROM run_meta WHERE key = 'logs_incidents')"
        " AND id NOT IN (SELECT run FROM run_meta WHERE key = 'finished' AND value = 1)",
        NULL, 0, error);
    for (size_t row = 0; runs && row < table_length(runs); row++)
        if (!add_end_of_run(analysis, incident_span(runs, row), incidents, error))
            return false;
    return runs;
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
    if (recording_is_joined(analysis_recording(analysis)) &&
        !add_unfinished(analysis, incidents, error))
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

Table *incident_list_worst(const Table *incidents, size_t count)
{
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(size_t));
    for (size_t row = 0; row < table_length(incidents); row++)
        g_array_append_val(rows, row);
    g_array_sort_with_data(rows, compare_worst_first, (void *)incidents);
    Table *worst = table_new_like(incidents);
    for (unsigned i = 0; i < rows->len && table_length(worst) < count; i++)
        if (!incident_is_among(worst, incidents, g_array_index(rows, size_t, i), "culprit_key"))
            table_add_row(worst, incidents, g_array_index(rows, size_t, i));
    table_sort(worst, "start_ns", false);
    return worst;
}
