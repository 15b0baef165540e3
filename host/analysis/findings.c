#include "host/analysis/findings.h"

#include "host/analysis/findings/judge.h"
#include "host/analysis/findings/remedy.h"

#include <math.h>

static const char *severity(const Finding *finding)
{
    if (finding->rule->is_note)
        return "note";
    return finding->is_critical ? "critical" : "warning";
}

// As in "From 12.0 s to 14.0 s (13:00:12 to 13:00:14), ", unless it lasted for all of the window.
static void claim_times(const Finding *finding)
{
    Recording *recording = analysis_recording(finding->analysis);
    Span window = recording_window(recording), span = finding->span;
    if (span.start_ns <= window.start_ns && span.end_ns >= window.end_ns)
        return;
    g_autofree char *times = wall_clock_tell_span(wall_clock_of(recording), span);
    g_autofree char *opening = g_strdup_printf("From %s, ", times);
    g_string_prepend(finding->claim, opening);
}

static void add_row(Table *table, const Finding *finding, bool has_loss)
{
    const char *lifetime = remedy_lifetime(finding->command);
    if (lifetime)
        finding_advise(finding, " (%s)", lifetime);
    finding_advise(finding, "%s%s", finding->command ? ": " : ".", finding->command ?: "");
    table_add_text(table, finding->rule->code);
    table_add_text(table, severity(finding));
    table_add_text(table, finding->key ? finding->name : NULL);
    table_add_text(table, finding->key);
    table_add_text(table, finding->claim->str);
    table_add_text(table, finding->evidence->str);
    table_add_text(table, finding->advice->str);
    table_add_text(table, finding->command);
    table_add_real(table, finding->impact);
    table_add_text(table, finding->culprit);
    table_add_text(table, finding->culprit_key);
    table_add_figure(table, finding->span.start_ns);
    table_add_figure(table, finding->span.end_ns);
    table_add_text(table, finding->covers->len ? finding->covers->str : NULL);
    if (has_loss)
        table_add_real(table, fmin(finding->lost_ns / MAX(span_length_ns(finding->span), 1), 1));
}

static int worst_first(const void *first, const void *second)
{
    const Finding *a = *(const Finding *const *)first, *b = *(const Finding *const *)second;
    return (a->rule->is_note - b->rule->is_note) ?: (b->is_critical - a->is_critical)
           ?: (a->lost_ns < b->lost_ns) - (a->lost_ns > b->lost_ns);
}

bool findings_is_grave(const Table *findings, size_t row)
{
    return g_str_equal(table_text(findings, row, "severity"), "critical") ||
           g_str_equal(table_text(findings, row, "code"), "stall") ||
           codes_have(table_text(findings, row, "covers") ?: "", "stall");
}

static Table *list(Analysis *analysis, bool lists_all, GError **error)
{
    g_autoptr(Table) table =
        analysis_table(analysis, "findings",
                       COLUMNS("code", "severity", "tenant", "tenant_key", "finding", "evidence",
                               "advice", "command", "impact_fraction", "culprit", "culprit_key",
                               "start_ns", "end_ns", "covers", lists_all ? NULL : "lost_fraction"));
    g_autoptr(GPtrArray) findings = judge_window(analysis, lists_all, table, error);
    if (!findings)
        return NULL;
    g_ptr_array_sort(findings, worst_first);
    for (unsigned i = 0; i < findings->len; i++) {
        const Finding *finding = findings->pdata[i];
        if (finding->replaced_by)
            continue;
        if (lists_all)
            claim_times(finding);
        add_row(table, finding, !lists_all);
    }
    return g_steal_pointer(&table);
}

Table *findings_compute(Analysis *analysis, GError **error)
{
    return list(analysis, true, error);
}

Table *findings_list_faults(Analysis *analysis, GError **error)
{
    return list(analysis, false, error);
}
