#include "host/output/export/page_findings.h"

#include "host/analysis/incident_list.h"
#include "host/analysis/views.h"
#include "host/analysis/wall_clock.h"

enum {
    MAX_INCIDENTS = 100
};

static void add_incident(Table *findings, const Table *incidents, size_t row, WallClock clock)
{
    g_autofree char *times = wall_clock_tell_span(clock, incident_span(incidents, row));
    g_autofree char *claim =
        g_strdup_printf("From %s, %s", times, table_text(incidents, row, "finding") ?: "");
    for (unsigned column = 0; column < table_width(findings); column++) {
        const char *name = table_column_name(findings, column);
        int source = table_column(incidents, name);
        if (g_str_equal(name, "finding"))
            table_add_text(findings, claim);
        else
            table_add(findings,
                      source < 0 ? (Cell){ CELL_NULL } : table_cell(incidents, row, source));
    }
}

Table *page_findings_list(Analysis *analysis, GError **error)
{
    Recording *recording = analysis_recording(analysis);
    g_autoptr(Table) findings = view_table(analysis, "findings", error);
    bool has_log =
        recording_is_joined(recording) || recording_meta_figure(recording, "endless") == 1;
    if (!findings || !has_log)
        return g_steal_pointer(&findings);
    g_autoptr(Table) logged = incident_list(analysis, error);
    if (!logged)
        return NULL;
    g_autoptr(Table) untold = table_new_like(logged);
    for (size_t row = 0; row < table_length(logged); row++)
        if (!incident_is_among(findings, logged, row, "tenant_key"))
            table_add_row(untold, logged, row);
    g_autoptr(Table) worst = incident_list_worst(untold, MAX_INCIDENTS);
    for (size_t row = 0; row < table_length(worst); row++)
        add_incident(findings, worst, row, wall_clock_of(recording));
    if (table_length(worst) < table_length(untold))
        table_warn(findings,
                   "this page leaves out %zu lesser incidents, or further victims of one" HINT
                   "%s --view incidents lists them all",
                   table_length(untold) - table_length(worst), analysis_report_command(analysis));
    return g_steal_pointer(&findings);
}
