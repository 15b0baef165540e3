#include "host/analysis/findings/judge.h"

#include "host/analysis/findings/incidents.h"
#include "host/analysis/findings/overlaps.h"
#include "host/analysis/findings/rule_list.h"

extern const char finding_thresholds_sql[], finding_facts_sql[], finding_before_sql[],
    finding_causes_sql[], finding_quotas_sql[];
extern const char view_steal_sql[];

#define DECLARE(name) extern const Rule name##_rule;
#define POINT_TO(name) &name##_rule,
EACH_RULE(DECLARE)
const Rule *const all_rules[] = { EACH_RULE(POINT_TO) NULL };

#define BEFORE_NS (5 * NS_PER_S)         // against which a rise in demand is measured
#define LEAST_BUDGET_NS (600 * NS_PER_S) // of incidents, which are read even in a shorter window

typedef struct {
    Analysis *analysis;
    Recording *recording;
    Span window;
    GPtrArray *findings;
    GHashTable *scripts; // of rules, which have been run in the present window
} Judge;

static bool move_window(const Judge *judge, Span span, GError **error)
{
    if (!recording_set_window(judge->recording, span, error))
        return false;
    recording_has_losses(judge->recording); // finds the damage, so that queries can go around it
    return true;
}

// It reaches back over one interval at least, however long that is.
static bool gather_before(const Judge *judge, GError **error)
{
    Span now = recording_window(judge->recording);
    if (!recording_run(judge->recording, "DELETE FROM fact_before", error))
        return false;
    g_autoptr(Table) last = analysis_select(
        judge->analysis,
        "SELECT i.start_ns FROM window AS w CROSS JOIN interval AS i WHERE i.start_ns < w.start_ns"
        " AND EXISTS (SELECT * FROM fact_worst) ORDER BY i.start_ns DESC LIMIT 1",
        NULL, 0, error);
    if (!last || table_length(last) == 0)
        return last;
    Span before = { MIN(now.start_ns - BEFORE_NS, table_figure(last, 0, "start_ns")),
                    now.start_ns - 1 };
    return !move_window(judge, before, NULL) ||
           (recording_run(judge->recording, finding_before_sql, error) &&
            move_window(judge, now, error));
}

static bool gather_facts(const Judge *judge, GError **error)
{
    // Within this one statement, the steal view sees only the worst victims, and all their
    // culprits.
    g_autofree char *steal = g_strdup_printf(
        "DROP TABLE IF EXISTS temp.fact_steal; CREATE TEMP TABLE fact_steal AS"
        " WITH shown AS (SELECT tenant.* FROM fact_worst CROSS JOIN tenant USING (id)),"
        " filter AS (SELECT 0 AS has_tenants, NULL AS victim) SELECT * FROM (%s)",
        view_steal_sql);
    g_hash_table_remove_all(judge->scripts);
    return recording_run(judge->recording, finding_facts_sql, error) &&
           gather_before(judge, error) &&
           recording_run(judge->recording, finding_quotas_sql, error) &&
           recording_run(judge->recording, steal, error) &&
           recording_run(judge->recording, finding_causes_sql, error);
}

static bool run_once(const Judge *judge, const char *script, GError **error)
{
    return !script || !g_hash_table_add(judge->scripts, (char *)script) ||
           recording_run(judge->recording, script, error);
}

static bool apply_rule(const Judge *judge, const Rule *rule, bool is_incident, GError **error)
{
    if (!run_once(judge, rule->thresholds, error) || !run_once(judge, rule->facts, error))
        return false;
    g_autofree char *sql =
        g_strdup_printf("SELECT *, impact >= (SELECT critical_impact FROM threshold) AS is_grave"
                        " FROM (%s) LEFT JOIN fact_named USING (id) %s ORDER BY name, key",
                        rule->sql, is_incident ? "WHERE id IN fact_judged" : "");
    g_autoptr(Table) cases = analysis_select(judge->analysis, sql, NULL, 0, error);
    for (size_t row = 0; cases && row < table_length(cases); row++) {
        Finding *finding = finding_new(judge->analysis, rule, cases, row);
        g_ptr_array_add(judge->findings, finding);
        finding->is_incident = is_incident;
        rule->word(finding);
        if (!ended_without(g_steal_pointer(&finding->error), error))
            return false;
    }
    return cases;
}

static bool is_first_with_its_times(const Rule *const *rule)
{
    for (const Rule *const *earlier = all_rules; earlier < rule; earlier++)
        if ((*earlier)->when == (*rule)->when)
            return false;
    return (*rule)->when;
}

static bool judge_whole(const Judge *judge, bool with_notes, GArray *incidents, GError **error)
{
    if (!recording_run(judge->recording, finding_thresholds_sql, error) ||
        !recording_run(judge->recording,
                       "CREATE TEMP TABLE IF NOT EXISTS fact_before (id INTEGER PRIMARY KEY, load);"
                       "CREATE TEMP TABLE IF NOT EXISTS fact_judged (id INTEGER PRIMARY KEY);"
                       "DELETE FROM fact_judged",
                       error) ||
        !gather_facts(judge, error))
        return false;
    for (const Rule *const *rule = all_rules; *rule; rule++) {
        if ((*rule)->is_note && !with_notes)
            continue;
        if (!apply_rule(judge, *rule, false, error) ||
            (is_first_with_its_times(rule) &&
             !incidents_find(judge->analysis, (*rule)->when, incidents, error)))
            return false;
    }
    return true;
}

static bool is_same_spell(const Incident *a, const Incident *b)
{
    return a->when == b->when && a->span.start_ns == b->span.start_ns &&
           a->span.end_ns == b->span.end_ns;
}

// Judges the first of INCIDENTS together with the others of the same spell, and removes them.
static bool judge_spell(const Judge *judge, GArray *incidents, GError **error)
{
    Incident spell = g_array_index(incidents, Incident, 0);
    if (!recording_run(judge->recording, "DELETE FROM fact_judged", error))
        return false;
    for (unsigned i = incidents->len; i-- > 0;) {
        const Incident *incident = &g_array_index(incidents, Incident, i);
        if (!is_same_spell(incident, &spell))
            continue;
        if (!recording_change(judge->recording, "INSERT OR IGNORE INTO fact_judged VALUES (:id)",
                              FIELDS(field_id("id", incident->tenant)), error))
            return false;
        g_array_remove_index(incidents, i);
    }
    // A damaged recording may have rows for a time that it has no interval for.
    if (!move_window(judge, spell.span, NULL))
        return true;
    if (!gather_facts(judge, error))
        return false;
    for (const Rule *const *rule = all_rules; *rule; rule++)
        if ((*rule)->when == spell.when && !apply_rule(judge, *rule, true, error))
            return false;
    return true;
}

// Reading an incident costs as much as its length, so together they get the length of the window.
static void keep_worst(const Judge *judge, GArray *incidents, unsigned most, Table *table)
{
    double budget_ns = MAX(judge->window.end_ns - judge->window.start_ns, LEAST_BUDGET_NS);
    const Incident *all = (Incident *)incidents->data;
    incidents_sort(incidents);
    unsigned kept = 0;
    for (; kept < MIN(incidents->len, most) && budget_ns >= 0; kept++)
        if (kept == 0 || !is_same_spell(&all[kept], &all[kept - 1]))
            budget_ns -= all[kept].span.end_ns - all[kept].span.start_ns;
    if (kept < incidents->len)
        table_warn(table,
                   "there were %u spells of trouble, and the findings judge the worst %u one by "
                   "one" HINT "for any other, pass --tenant, or --from and --to",
                   incidents->len, kept);
    g_array_set_size(incidents, kept);
}

static bool judge_incidents(const Judge *judge, GArray *incidents, Table *table, GError **error)
{
    g_autoptr(Table) counts = analysis_select(
        judge->analysis,
        "SELECT victims, (SELECT count(*) FROM fact_victim) AS found FROM threshold", NULL, 0,
        error);
    if (!counts)
        return false;
    if (table_real(counts, 0, "found") > table_real(counts, 0, "victims"))
        table_warn(table,
                   "%.0f tenants waited too long, and the findings explain the worst %.0f" HINT
                   "for any other, pass --tenant",
                   table_real(counts, 0, "found"), table_real(counts, 0, "victims"));
    keep_worst(judge, incidents, table_figure(counts, 0, "victims"), table);
    if (incidents->len == 0)
        return true;
    bool is_judged = true;
    while (is_judged && incidents->len > 0)
        is_judged = judge_spell(judge, incidents, error);
    return move_window(judge, judge->window, is_judged ? error : NULL) && is_judged;
}

GPtrArray *judge_window(Analysis *analysis, bool with_notes, Table *table, GError **error)
{
    g_autoptr(GPtrArray) findings = g_ptr_array_new_with_free_func((GDestroyNotify)finding_free);
    g_autoptr(GArray) incidents = g_array_new(false, false, sizeof(Incident));
    Recording *recording = analysis_recording(analysis);
    g_autoptr(GHashTable) scripts = g_hash_table_new(NULL, NULL);
    Judge judge = { analysis, recording, recording_window(recording), findings, scripts };
    if (table_duration(table) > 0 && (!judge_whole(&judge, with_notes, incidents, error) ||
                                      !judge_incidents(&judge, incidents, table, error)))
        return NULL;
    overlaps_resolve(findings, all_rules);
    return g_steal_pointer(&findings);
}
