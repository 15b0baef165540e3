#include "host/analysis/findings/remedy.h"
#include "host/analysis/findings/rule.h"

#include <math.h>

extern const char finding_sharers_sql[], finding_crowded_sql[], finding_wait_times_sql[];

static bool case_has(const Finding *finding, const char *column, const char *text)
{
    return tenant_row_has(finding->cases, finding->row, column, text);
}

// Whether the limit is on a cgroup above the tenant's.
static bool is_above(const Finding *finding)
{
    const char *cgroup = finding_text(finding, "limit_cgroup");
    return cgroup && !case_has(finding, "cgroup", cgroup);
}

static void claim_held(Finding *finding, const char *limit, const char *cgroup)
{
    finding_claim(finding, "%s was held back by %s%s for %.0f%% of the time that it wanted to run.",
                  finding->name, limit, cgroup ?: "",
                  finding_percent(finding, "held_ns", "wanted_ns"));
    finding_show(finding, "In %s it ran for %s and was throttled for %s.",
                 units_duration(finding->window_ns).text, finding_duration(finding, "cpu_ns").text,
                 finding_duration(finding, "held_ns").text);
    finding->waited_for = g_strdup("quota");
    if (finding_number(finding, "spells") > 0)
        finding_show(finding, " That stalled it %s, for up to %s.",
                     finding_times(finding, "spells").text,
                     finding_duration(finding, "longest_ns").text);
    if (finding_number(finding, "limit_cpus") > 0)
        finding_show(finding, " The limit %s %g%% of %s CPU.",
                     finding_number(finding, "is_raised") == 1 ? "was" : "is",
                     round(1000 * finding_number(finding, "limit_cpus")) / 10,
                     finding_text(finding, "limit_policy") ? "each" : "a");
}

// What was wanted and a tenth more. A burst wants a whole CPU for each thread, whatever the mean.
static double enough_cpus(const Finding *finding)
{
    double wanted = fmax(finding_number(finding, "demand_ns") / finding->window_ns,
                         fmax(finding_number(finding, "threads"), 1));
    double tenths = fmax(11 * wanted, 20 * finding_number(finding, "limit_cpus"));
    return fmin(ceil(tenths) / 10, finding_number(finding, "host_cpus"));
}

// A container's or a service's cgroup is changed through its runtime, whoever was held by it.
static char *spell_raise(Finding *finding, double cpus)
{
    const char *cgroup = finding_text(finding, "limit_cgroup");
    if (!cgroup || (!is_above(finding) && !case_has(finding, "kind", "vm")))
        return remedy_limit(finding->cases, finding->row, cpus);
    g_autoptr(Table) owners =
        finding_number(finding, "owner") > 0
            ? finding_select(finding, "SELECT * FROM fact_named WHERE id = :owner")
            : NULL;
    if (owners && table_length(owners) > 0)
        return remedy_limit(owners, 0, cpus);
    return remedy_limit_cgroup(finding->cases, finding->row, cgroup, cpus,
                               finding_number(finding, "limit_period_us"));
}

static bool is_crowded(Finding *finding)
{
    g_autoptr(Table) others = finding_select(finding, finding_crowded_sql);
    return others && table_length(others) > 0;
}

// cgroup v1 refuses a limit that is wider than one above it, and v2 takes it to no effect.
static void advise_raising(Finding *finding)
{
    double cpus = enough_cpus(finding), ceiling = finding_number(finding, "ceiling_cpus");
    if (finding_number(finding, "is_raised") == 1) {
        finding_advise(finding, "The limit has been raised since. Record again to judge that");
    } else if (ceiling < cpus) {
        finding_advise(finding,
                       "It needs %g CPUs, but a cgroup above that limit allows only %.3g. If the "
                       "limits are not meant, raise both, the upper one first",
                       cpus, ceiling);
    } else if (is_crowded(finding)) {
        finding_advise(finding,
                       "It needs %g CPUs, but those that it may use are full, so a higher "
                       "limit would take from other tenants. Make room first",
                       cpus);
    } else {
        finding_advise(finding, "If the limit is not meant, raise it to %g CPUs", cpus);
        finding->command = spell_raise(finding, cpus);
    }
}

static char *spell_lift(Finding *finding)
{
    g_autoptr(Table) roles = finding_select(
        finding, "SELECT role FROM threshold, usage WHERE tenant = :id AND usage.quota_ns >="
                 " wait_share * (SELECT quota_ns FROM fact_tenant WHERE id = :id)");
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (size_t row = 0; roles && row < table_length(roles); row++)
        g_strv_builder_add(builder, table_text(roles, row, "role") ?: "");
    g_auto(GStrv) held = g_strv_builder_end(builder);
    return remedy_lift_limit(finding->cases, finding->row, (const char *const *)held);
}

static void advise_on_own_limit(Finding *finding)
{
    double cgroup_bytes = finding_number(finding, "cgroup_bytes");
    finding_advise(finding, "No other tenant is to blame. ");
    // libvirt sets its limits inside a VM's cgroup, and Proxmox on it.
    if (case_has(finding, "kind", "vm") && finding_number(finding, "is_raised") != 1 &&
        !is_above(finding) && (!(cgroup_bytes > 0) || case_has(finding, "runtime", "proxmox")) &&
        !is_crowded(finding)) {
        finding_advise(finding, "If the limit is not meant, lift it");
        finding->command = spell_lift(finding);
    } else if (cgroup_bytes == 0 && !is_crowded(finding)) {
        finding_advise(finding, "The limit is on a cgroup inside it. If it is not meant, raise it");
    } else {
        advise_raising(finding);
    }
    if (!finding->command && finding_text(finding, "cgroup") && !is_above(finding))
        finding_advise(finding, ". Its cgroup is %s", finding_text(finding, "cgroup"));
}

static void word_realtime_limit(Finding *finding)
{
    const char *cgroup = finding_text(finding, "limit_cgroup");
    bool is_deadline = case_has(finding, "limit_policy", "deadline");
    claim_held(finding, is_deadline ? "its deadline budget" : "a real-time limit", NULL);
    finding_advise(finding, "Ordinary CPU limits do not apply to such threads. ");
    if (is_deadline)
        finding_advise(finding, "If they need more, give them a longer runtime, with chrt");
    else if (cgroup)
        finding_advise(finding,
                       "If they need more, raise cpu.rt_runtime_us in the cgroup %s, and first in "
                       "those above it",
                       cgroup);
    else
        finding_advise(finding, "See the sysctl kernel.sched_rt_runtime_us, and on cgroup v1 "
                                "cpu.rt_runtime_us");
}

static void word_own_quota(Finding *finding)
{
    if (finding_text(finding, "limit_policy")) {
        word_realtime_limit(finding);
    } else if (finding_number(finding, "may_be_shared") == 1) {
        claim_held(finding, "a CPU limit", NULL);
        finding_advise(finding,
                       "This recording does not say whether that is its own, or one that it shares "
                       "with others. Record again, or look from the cgroup %s up",
                       finding_text(finding, "cgroup") ?: "that it is in");
    } else {
        if (is_above(finding))
            claim_held(finding, "the CPU limit of the cgroup ",
                       finding_text(finding, "limit_cgroup"));
        else
            claim_held(finding, "its own CPU limit", NULL);
        advise_on_own_limit(finding);
    }
}

static void claim_sharers(Finding *finding, const Table *sharers)
{
    for (size_t row = 0; row < table_length(sharers); row++) {
        finding_claim(finding, row ? ", " : " Of what that gave, ");
        if (tenant_row_has(sharers, row, "key", finding_text(finding, "key")))
            finding_claim(finding, "it itself");
        else
            finding_claim_tenant(finding, sharers, row);
        finding_claim(finding, "%s %.0f%%", row ? "" : " used",
                      100 * table_real(sharers, row, "used_share"));
    }
    finding_claim(finding, table_length(sharers) ? "." : " Many tenants share it.");
}

// The largest user is to blame, which may be the victim, unless all had much the same.
static void blame_sharer(Finding *finding, const Table *sharers)
{
    if (table_length(sharers) == 0)
        return;
    size_t other = tenant_row_has(sharers, 0, "key", finding->key);
    if (other < table_length(sharers))
        finding->rival_key = g_strdup(table_text(sharers, other, "key"));
    if (table_figure(sharers, 0, "stands_out") != 1)
        return;
    finding_blame(finding, table_text(sharers, 0, "name"), table_text(sharers, 0, "key"));
    if (table_real(sharers, 0, "used_share") > 2.0 / 3 &&
        !tenant_row_has(sharers, 0, "runtime", OWN_RUNTIME) &&
        !tenant_row_has(sharers, 0, "kind", "host"))
        finding_advise(finding, "A limit on %s alone would leave the others their part. ",
                       finding->culprit);
}

static void word_shared_quota(Finding *finding)
{
    claim_held(finding, "the shared CPU limit of the cgroup ",
               finding_text(finding, "limit_cgroup") ?: "[unknown]");
    g_autoptr(Table) sharers = finding_select(finding, finding_sharers_sql);
    if (!sharers)
        return;
    claim_sharers(finding, sharers);
    blame_sharer(finding, sharers);
    advise_raising(finding);
}

DEFINE_RULE(own_quota, "own-quota", "SELECT * FROM fact_quota WHERE NOT is_shared",
            .when = finding_wait_times_sql, .explains = "stall", .subject = "CPU limits",
            .blind = "SELECT 'not recorded' WHERE (SELECT max(quota_ns) FROM usage) IS NULL");
DEFINE_RULE(shared_quota, "shared-quota", "SELECT * FROM fact_quota WHERE is_shared",
            .when = finding_wait_times_sql, .explains = "stall",
            .explains_in_culprit = "shared-quota");
