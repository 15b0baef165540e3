#include "host/analysis/verdict.h"

#include "host/analysis/findings/judge.h"
#include "host/analysis/incident_list.h"

extern const char finding_losses_sql[];

static void add_item(GString *list, const char *opening, const char *item)
{
    g_string_append_printf(list, "%s%s", list->len ? ", " : opening, item);
}

// Subjects that were missed for the same reason share it: "memory, stalls (not recorded)".
static void list_missed(GString *gaps, Table *missed)
{
    table_sort(missed, "reason", false);
    for (size_t row = 0; row < table_length(missed); row++) {
        const char *reason = table_text(missed, row, "reason");
        add_item(gaps, "Not checked: ", table_text(missed, row, "subject"));
        if (row + 1 == table_length(missed) || !tenant_row_has(missed, row + 1, "reason", reason))
            g_string_append_printf(gaps, " (%s)", reason);
    }
    g_string_append(gaps, gaps->len ? "." : "");
}

static const char *text_at(const Table *table, unsigned column)
{
    return column < table_width(table) ? table_text(table, 0, table_column_name(table, column))
                                       : NULL;
}

static void check_subject(Analysis *analysis, const Rule *rule, GString *checked, Table *missed)
{
    g_autoptr(Table) blind =
        analysis_select(analysis, rule->blind ?: "SELECT 0 WHERE 0", NULL, 0, NULL);
    bool is_blind = !blind || table_length(blind) > 0;
    const char *part = blind && is_blind ? text_at(blind, 1) : NULL;
    if (!is_blind || part)
        add_item(checked, " Checked: ", rule->subject);
    if (is_blind) {
        table_add_text(missed, part ?: rule->subject);
        table_add_text(missed, (blind ? text_at(blind, 0) : NULL) ?: "not readable");
    }
}

static void survey(Analysis *analysis, GString *checked, GString *gaps)
{
    g_autoptr(Table) missed = table_new("missed", COLUMNS("subject", "reason"));
    for (const Rule *const *rule = all_rules; *rule; rule++)
        if ((*rule)->subject)
            check_subject(analysis, *rule, checked, missed);
    g_string_append(checked, checked->len ? "." : "");
    list_missed(gaps, missed);

    g_autoptr(Table) losses = analysis_select(analysis, finding_losses_sql, NULL, 0, NULL);
    if (losses && text_at(losses, 0))
        g_string_append_printf(gaps, "%sLost data may hide more: %s.", gaps->len ? " " : "",
                               text_at(losses, 0));
}

bool verdict_has_waits(Analysis *analysis)
{
    return analysis_has_row(analysis, "SELECT 1 FROM usage WHERE wait_ns NOT NULL LIMIT 1");
}

static const char *open_verdict(Analysis *analysis)
{
    if (recording_has_losses(analysis_recording(analysis)))
        return "No findings, but part of the recording is damaged and could not be judged.";
    const Filter *filter = analysis_filter(analysis);
    bool is_filtered = filter->tenants || filter->victim;
    if (is_filtered &&
        !analysis_has_row(analysis, "SELECT 1 FROM shown WHERE id IN present LIMIT 1"))
        return "No findings: no such tenant existed in this window.";
    if (incident_list_has_logged(analysis))
        return "No findings over this time as a whole, but report --view incidents lists what "
               "serve "
               "found in it.";
    if (!verdict_has_waits(analysis))
        return "No findings, but this recording does not measure waits.";
    if (recording_meta_figure(analysis_recording(analysis), "misses_waits") == 1)
        return "No findings, but the trace shows only some of the waits.";
    if (is_filtered)
        return "Healthy, but only the tenants that pass the filters were judged.";
    return "Healthy.";
}

char *findings_verdict(Analysis *analysis)
{
    g_autoptr(GString) checked = g_string_new(NULL);
    g_autoptr(GString) gaps = g_string_new(NULL);
    survey(analysis, checked, gaps);
    const char *opening = open_verdict(analysis);
    if (!g_str_has_prefix(opening, "Healthy"))
        g_string_truncate(checked, 0);
    return g_strconcat(opening, checked->str, gaps->len ? " " : "", gaps->str, NULL);
}

char *verdict_gaps(Analysis *analysis)
{
    g_autoptr(GString) checked = g_string_new(NULL);
    GString *gaps = g_string_new(NULL);
    survey(analysis, checked, gaps);
    return g_string_free(gaps, gaps->len == 0);
}

char *verdict_host_steal(Analysis *analysis)
{
    g_autoptr(Table) stolen = analysis_select(
        analysis,
        "SELECT 100 * total(steal_ns) / total(wall_ns) AS percent FROM cpu_time WHERE wall_ns > 0",
        NULL, 0, NULL);
    double percent = stolen ? table_real(stolen, 0, "percent") : 0;
    return percent >= 1 ? g_strdup_printf("This host is a guest, and its hypervisor took %.0f%% of "
                                          "its CPUs' time.",
                                          percent)
                        : NULL;
}
