#include "host/analysis/findings/pinning.h"

#include "host/analysis/findings/remedy.h"
#include "host/analysis/findings/rule.h"

#include <string.h>

extern const char finding_helper_cpus_sql[], finding_wait_times_sql[];

static const char *cpus_noun(const char *list)
{
    return strpbrk(list, ",-") ? "CPUs" : "CPU";
}

static bool is_repinned(const Finding *finding)
{
    return finding_number(finding, "is_repinned") == 1;
}

// As in "pinned to CPU 1, while CPU 0 was 75% idle".
static void describe(const Finding *finding, GString *text, const char *adjective)
{
    const char *cpus = finding_text(finding, "cpus") ?: "";
    g_string_append_printf(text, " %s pinned to %s%s %s, while CPU %.0f%s was %.0f%% idle.",
                           is_repinned(finding) ? "was" : "is", adjective, cpus_noun(cpus), cpus,
                           finding_number(finding, "spare_cpu"),
                           finding_number(finding, "is_near") == 1 ? "" : ", on another NUMA node,",
                           100 * finding_number(finding, "spare_idle"));
}

void pinning_show(Finding *finding)
{
    if (!finding_text(finding, "spare_cpus"))
        return;
    finding_show(finding, " It");
    describe(finding, finding->evidence, "");
}

// Adds spare CPUs to those of each vCPU that waited, or to those of the whole tenant. Adding rather
// than moving is right even if every tenant on those CPUs takes the same advice.
static char *spell_unpinning(Finding *finding)
{
    g_autoptr(Table) pins = finding_select(
        finding, "SELECT vcpu, cpus || ',' || spare_cpus AS cpus FROM fact_pin JOIN fact_spare"
                 " USING (id, cpus) WHERE id = :id AND is_near ORDER BY vcpu");
    GString *commands = g_string_new(NULL);
    for (size_t row = 0; pins && row < table_length(pins); row++) {
        g_autofree char *command =
            remedy_pin(finding->cases, finding->row, table_figure(pins, row, "vcpu"),
                       table_text(pins, row, "cpus") ?: "");
        if (command)
            g_string_append_printf(commands, "%s%s", commands->len ? " && " : "", command);
    }
    return g_string_free(commands, commands->len == 0);
}

bool pinning_advise(Finding *finding)
{
    const char *spare = finding_text(finding, "spare_cpus");
    if (!spare || (!is_repinned(finding) && finding_number(finding, "is_near") != 1))
        return false;
    finding_explain(finding, "pinning");
    if (is_repinned(finding)) {
        finding_advise(finding, "Its pinning has been changed since. Record again to judge that");
        return true;
    }
    finding_advise(finding, "Let it use %s %s too, unless reserved", cpus_noun(spare), spare);
    if (tenant_row_has(finding->cases, finding->row, "kind", "vm") ||
        finding_number(finding, "is_pinned_by_cgroup") == 1)
        finding->command = spell_unpinning(finding);
    else
        finding_advise(finding, ". Its threads' own affinity pins it, as taskset or CPUAffinity= "
                                "sets it, and not its cgroup");
    return true;
}

void pinning_advise_on_helpers(Finding *finding, const char *role)
{
    finding_explain(finding, "pinning");
    finding_advise(finding, "Keep its emulator, I/O and vhost threads off its vCPUs' CPUs");
    if (g_strcmp0(role, "io") == 0) {
        finding_advise(finding, ". In libvirt, iothreadpin moves each I/O thread, and emulatorpin "
                                "the others");
        return;
    }
    g_autoptr(Table) free_cpus = finding_select(finding, finding_helper_cpus_sql);
    const char *cpus = free_cpus ? table_text(free_cpus, 0, "cpus") : NULL;
    if (cpus)
        finding->command = remedy_pin_emulator(finding->cases, finding->row, cpus);
}

static void word_pinning(Finding *finding)
{
    double companions = finding_number(finding, "companions");
    finding_claim(finding, "%s", finding->name);
    describe(finding, finding->claim, "busy ");
    finding_show(finding, "It queued there for %s, %.0f%% of the time that it wanted to run.",
                 finding_duration(finding, "queued_ns").text,
                 finding_percent(finding, "queued_ns", "wanted_ns"));
    if (companions > 0)
        finding_show(finding, " %.0f more %s pinned the same way.", companions,
                     companions > 1 ? "waiting tenants are" : "waiting tenant is");
    if (!pinning_advise(finding))
        finding_advise(finding, "Its own node has no spare CPU, and another's would be far from "
                                "its memory. Move it, or a neighbour, there with its memory");
}

DEFINE_RULE(pinning, "pinning", finding_pinning_sql, .when = finding_wait_times_sql,
            .explains = "unexplained-wait");
