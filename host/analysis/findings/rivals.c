#include "host/analysis/findings/rivals.h"

#include "host/analysis/findings/pinning.h"
#include "host/analysis/findings/remedy.h"

extern const char finding_hottest_sql[];

// A tight limit on one of these would slow every tenant, or lock the operator out.
static const char *const vital_units[] = {
    "ssh*",      "libvirtd.*", "virt*d.service", "docker.*",   "containerd.*",
    "crio.*",    "kubelet.*",  "systemd-*",      "init.scope", "dbus*",
    "session-*", "user@*",     "pve*",           "corosync.*",
};

const char *rival_claim(Finding *finding, const Table *tenants, const char *process,
                        const char *function)
{
    const char *name = table_text(tenants, 0, "name");
    if (process && tenant_row_has(tenants, 0, "kind", "host")) {
        finding_claim(finding, "the host's %s", process);
        name = g_steal_pointer(&process);
    } else {
        finding_claim_tenant(finding, tenants, 0);
    }
    if (g_strcmp0(process, name) == 0)
        process = NULL;
    if (process && function)
        finding_claim(finding, " (%s, in %s)", process, function);
    else if (process || function)
        finding_claim(finding, " (%s%s)", process ? "" : "in ", process ?: function);
    return name;
}

static bool has_reason(const Table *rivals, const char *reason)
{
    return tenant_row_has(rivals, 0, "reason", reason);
}

// A process speaks for its tenant only if it did most of the running.
static void claim_first(Finding *finding, const Table *rivals)
{
    g_autoptr(Table) hottest =
        analysis_select(finding->analysis, finding_hottest_sql,
                        FIELDS(field_id("id", table_figure(finding->cases, finding->row, "id")),
                               field_id("culprit", table_figure(rivals, 0, "id"))),
                        &finding->error);
    bool is_known = hottest && table_length(hottest) > 0;
    const char *process = is_known ? table_text(hottest, 0, "process") : NULL;
    const char *name = table_text(rivals, 0, "name");
    if (process && table_real(hottest, 0, "share") < 0.5) {
        finding_claim_tenant(finding, rivals, 0);
        finding_claim(finding, " (%s and others)", process);
    } else {
        name = rival_claim(finding, rivals, process,
                           is_known ? table_text(hottest, 0, "function") : NULL);
    }
    finding->rival_key = g_strdup(table_text(rivals, 0, "key"));
    finding->waited_for = g_strdup(finding->rival_key);
    if (!has_reason(rivals, NULL))
        finding_blame(finding, name, finding->rival_key);
}

void rivals_claim(Finding *finding, const Table *rivals)
{
    double rest = finding_percent(finding, "cause_ns", "wanted_ns");
    for (size_t row = 0; row < table_length(rivals); row++) {
        double percent =
            100 * table_real(rivals, row, "wait_ns") / finding_number(finding, "wanted_ns");
        finding_claim(finding, "%s%.0f%% behind ", row ? ", " : "", percent);
        if (row == 0)
            claim_first(finding, rivals);
        else
            finding_claim_tenant(finding, rivals, row);
        rest -= percent;
    }
    if (table_length(rivals) == 0) {
        finding->waited_for = g_strdup(MANY_RIVALS);
        finding_claim(finding, "%.0f%% behind many others", rest);
    } else if (rest >= 1) {
        finding_claim(finding, ", %.0f%% behind others", rest);
    }
    finding_claim(finding, ".");
}

void rivals_show_reason(Finding *finding, const Table *rivals)
{
    if (table_length(rivals) == 0)
        return;
    const char *name = tenant_row_has(rivals, 0, "kind", "host") ? "the host's own work"
                                                                 : table_text(rivals, 0, "name");
    if (has_reason(rivals, "rise")) {
        finding_show(finding, " As that began, %s went from %.2f to %.2f CPUs.", name,
                     table_real(rivals, 0, "load_before"), table_real(rivals, 0, "load"));
    } else if (has_reason(rivals, "share")) {
        finding_show(finding, " Over its share, %s had %.2f CPUs there to %s's %.2f", name,
                     table_real(rivals, 0, "load_there"), finding->name,
                     table_real(rivals, 0, "victim_load"));
        if (table_real(rivals, 0, "weight") != table_real(rivals, 0, "victim_weight"))
            finding_show(finding, ", at weights of %.0f and %.0f", table_real(rivals, 0, "weight"),
                         table_real(rivals, 0, "victim_weight"));
        finding_show(finding, ".");
    } else if (table_figure(rivals, 0, "is_given_way") == 1) {
        finding->is_critical = false;
        finding_show(finding, " It has a weight of %.0f to their %.0f, so it gives way by design.",
                     table_real(rivals, 0, "victim_weight"), table_real(rivals, 0, "weight"));
    } else if (has_reason(rivals, NULL)) {
        finding_show(finding, " They contend, and no other is to blame: %s.",
                     table_figure(rivals, 0, "has_victim_risen") == 1
                         ? "its own demand rose as that began"
                         : "none stands out over its weighted share");
    }
}

static bool is_vital(const Table *rivals)
{
    const char *unit = table_text(rivals, 0, "runtime_id");
    for (size_t i = 0; unit && i < G_N_ELEMENTS(vital_units); i++)
        if (tenant_row_has(rivals, 0, "kind", "service") &&
            g_pattern_match_simple(vital_units[i], unit))
            return true;
    return false;
}

static bool advise_limit(Finding *finding, const Table *rivals)
{
    double cpus = table_real(rivals, 0, "limit_cpus");
    if (cpus > 0 && !is_vital(rivals))
        finding->command = remedy_limit(rivals, 0, cpus);
    if (finding->command)
        finding_advise(finding,
                       "Keep them on different CPUs. Or, if %s can do with %g CPUs in place of "
                       "%.2f, limit it",
                       finding->culprit, cpus, table_real(rivals, 0, "own_load"));
    return finding->command;
}

static void advise_looking(Finding *finding, const char *advice)
{
    // An import's samples are not matched with those who waited.
    g_autofree char *source = recording_meta_text(analysis_recording(finding->analysis), "source");
    bool is_import = g_strcmp0(source, "import") == 0;
    finding_advise(finding, "%s. To see %s", advice, is_import ? "who ran where" : "what ran");
    finding->command = is_import ? finding_look(finding, "cpus")
                                 : finding_look_at_tenant(finding, "processes", "--victim", NULL);
}

void rivals_advise(Finding *finding, const Table *rivals)
{
    if (finding->culprit && tenant_row_has(rivals, 0, "runtime", OWN_RUNTIME)) {
        finding_explain(finding, "pinning");
        finding_advise(finding, "That is the cost of measuring, and ends with it. To lessen it, "
                                "lower -F, or start virtprof on other CPUs with taskset");
    } else if (pinning_advise(finding)) {
        return;
    } else if (!finding->culprit) {
        advise_looking(finding, "Give them more CPUs, or move one of them");
    } else if (table_text(rivals, 0, "policy")) {
        finding_advise(finding,
                       "%s has real-time threads, which go first and pass ordinary CPU "
                       "limits by: keep them on other CPUs, or end their real-time policy",
                       finding->culprit);
    } else if (table_real(rivals, 0, "indirect_load") > table_real(rivals, 0, "own_load")) {
        finding_advise(finding,
                       "That is mostly the kernel's work for %s, which no CPU limit holds back. To "
                       "see what kind",
                       finding->culprit);
        finding->command = finding_look(finding, "indirect");
    } else if (!advise_limit(finding, rivals)) {
        advise_looking(finding, "Move that work to other CPUs, or limit it");
    }
}
