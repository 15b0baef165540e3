#include "host/analysis/findings.h"

#include "host/analysis/findings/remedy.h"
#include "host/analysis/findings/rule.h"

extern const char finding_thresholds_sql[], finding_facts_sql[], finding_causes_sql[],
    finding_quotas_sql[];
extern const char view_steal_sql[];

// Findings of equal weight come in this order.
// clang-format off
#define EACH_RULE(X) \
    X(noisy_neighbour) X(own_quota) X(shared_quota) X(host_work) \
    X(own_threads) X(unexplained_wait) X(pinning) X(overcommitted) \
    X(host_steal) X(exit_storm) X(lock_holder) X(vcpu_blocked) \
    X(smt_sibling) X(halt_polling) X(migrations) X(short_slices) \
    X(steal_mismatch) X(disk_neighbour) X(disk_limit) X(packet_drops) \
    X(interrupts) X(few_samples) X(lost_samples)
#define DECLARE(name) extern const Rule name##_rule;
#define POINT_TO(name) &name##_rule,
EACH_RULE(DECLARE)
static const Rule *const rules[] = { EACH_RULE(POINT_TO) };
// clang-format on

static bool gather_facts(Analysis *analysis, GError **error)
{
    Recording *recording = analysis_recording(analysis);
    // Within this one statement, the steal view sees only the worst victims, and all their
    // culprits.
    g_autofree char *steal = g_strdup_printf(
        "DROP TABLE IF EXISTS temp.fact_steal; CREATE TEMP TABLE fact_steal AS"
        " WITH shown AS (SELECT tenant.* FROM fact_worst CROSS JOIN tenant USING (id)),"
        " filter AS (SELECT 0 AS has_tenants, NULL AS victim) SELECT * FROM (%s)",
        view_steal_sql);
    return recording_run(recording, finding_thresholds_sql, error) &&
           recording_run(recording, finding_facts_sql, error) &&
           recording_run(recording, finding_quotas_sql, error) &&
           recording_run(recording, steal, error) &&
           recording_run(recording, finding_causes_sql, error);
}

static const char *severity(const Rule *rule, const Finding *finding)
{
    if (rule->is_note)
        return "note";
    return finding_number(finding, "is_critical") == 1 ? "critical" : "warning";
}

static void add_row(Table *table, const Rule *rule, const Finding *finding)
{
    const char *lifetime = remedy_lifetime(finding->command);
    if (lifetime)
        finding_advise(finding, " (%s)", lifetime);
    finding_advise(finding, "%s%s", finding->command ? ": " : ".", finding->command ?: "");
    table_add_text(table, rule->code);
    table_add_text(table, severity(rule, finding));
    table_add_text(table, finding_text(finding, "name"));
    table_add_text(table, finding_text(finding, "key"));
    table_add_text(table, finding->claim->str);
    table_add_text(table, finding->evidence->str);
    table_add_text(table, finding->advice->str);
    table_add_text(table, finding->command);
    table_add_real(table, finding_number(finding, "impact"));
    table_add_text(table, finding->culprit);
    table_add_text(table, finding->culprit_key);
}

static bool add_finding(Analysis *analysis, const Rule *rule, const Table *cases, size_t row,
                        Table *table, GError **error)
{
    g_autoptr(GString) claim = g_string_new(NULL);
    g_autoptr(GString) evidence = g_string_new(NULL);
    g_autoptr(GString) advice = g_string_new(NULL);
    Finding finding = {
        .analysis = analysis,
        .cases = cases,
        .row = row,
        .name = table_text(cases, row, "name") ?: "[unknown]",
        .window_ns = table_duration(table),
        .claim = claim,
        .evidence = evidence,
        .advice = advice,
    };
    rule->word(&finding);
    add_row(table, rule, &finding);
    g_free(finding.command);
    g_free(finding.culprit);
    g_free(finding.culprit_key);
    return ended_without(finding.error, error);
}

static Table *select_cases(Analysis *analysis, const Rule *rule, GError **error)
{
    g_autofree char *sql =
        g_strdup_printf("SELECT *, impact >= (SELECT critical_impact FROM threshold) AS is_critical"
                        " FROM (%s) LEFT JOIN fact_named USING (id) ORDER BY name, key",
                        rule->sql);
    return analysis_select(analysis, sql, NULL, 0, error);
}

static bool apply_rule(Analysis *analysis, const Rule *rule, Table *table, GError **error)
{
    g_autoptr(Table) cases = select_cases(analysis, rule, error);
    for (size_t row = 0; cases && row < table_length(cases); row++)
        if (!add_finding(analysis, rule, cases, row, table, error))
            return false;
    return cases;
}

static bool warn_of_more_victims(Analysis *analysis, Table *table, GError **error)
{
    g_autoptr(Table) counts = analysis_select(
        analysis, "SELECT victims, (SELECT count(*) FROM fact_victim) AS found FROM threshold",
        NULL, 0, error);
    if (counts && table_real(counts, 0, "found") > table_real(counts, 0, "victims"))
        table_warn(table,
                   "%.0f tenants waited too long, and the findings explain the worst %.0f" HINT
                   "for any other, pass --tenant",
                   table_real(counts, 0, "found"), table_real(counts, 0, "victims"));
    return counts;
}

Table *findings_compute(Analysis *analysis, GError **error)
{
    g_autoptr(Table) faults =
        analysis_table(analysis, "findings",
                       COLUMNS("code", "severity", "tenant", "tenant_key", "finding", "evidence",
                               "advice", "command", "impact_fraction", "culprit", "culprit_key"));
    g_autoptr(Table) notes = table_new_like(faults);
    if (table_duration(faults) <= 0)
        return g_steal_pointer(&faults);
    if (!gather_facts(analysis, error) || !warn_of_more_victims(analysis, faults, error))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        if (!apply_rule(analysis, rules[i], rules[i]->is_note ? notes : faults, error))
            return NULL;
    table_sort(faults, "impact_fraction", true);
    table_sort(notes, "impact_fraction", true);
    for (size_t row = 0; row < table_length(notes); row++)
        table_add_row(faults, notes, row);
    return g_steal_pointer(&faults);
}

static bool list_critical_cases(Analysis *analysis, const Rule *rule, Table *table, GError **error)
{
    g_autoptr(Table) cases = select_cases(analysis, rule, error);
    for (size_t row = 0; cases && row < table_length(cases); row++) {
        if (table_figure(cases, row, "is_critical") != 1)
            continue;
        table_add_text(table, rule->code);
        table_add_text(table, table_text(cases, row, "name"));
    }
    return cases;
}

Table *findings_list_critical(Analysis *analysis, GError **error)
{
    g_autoptr(Table) table = table_new("findings", COLUMNS("code", "tenant"));
    if (!gather_facts(analysis, error))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        if (!rules[i]->is_note && !list_critical_cases(analysis, rules[i], table, error))
            return NULL;
    return g_steal_pointer(&table);
}

const char *findings_verdict(Analysis *analysis)
{
    if (recording_has_losses(analysis_recording(analysis)))
        return "No findings, but part of the recording is damaged and could not be judged.";
    const Filter *filter = analysis_filter(analysis);
    bool is_filtered = filter->tenants || filter->victim;
    if (is_filtered &&
        !analysis_has_row(analysis, "SELECT 1 FROM shown WHERE id IN present LIMIT 1"))
        return "No findings: no such tenant existed in this window.";
    if (!analysis_has_row(analysis, "SELECT 1 FROM usage WHERE wait_ns NOT NULL LIMIT 1"))
        return "No findings, but this recording does not measure waits.";
    if (recording_meta_figure(analysis_recording(analysis), "misses_waits") == 1)
        return "No findings, but the trace shows only some of the waits.";
    if (is_filtered)
        return "Healthy, but only the tenants that pass the filters were judged.";
    return "Healthy: no tenant waited long for a CPU, and nothing else stands out.";
}

char *findings_host_steal(Analysis *analysis)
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
