#include "host/analysis/findings/remedy.h"
#include "host/analysis/findings/rule.h"

#include <math.h>

#define MIB 1048576.0
#define LIMIT_MARGIN 1.25 // over what those under a limit have resident and in swap

extern const char finding_host_memory_when_sql[], finding_memory_thresholds_sql[],
    finding_memory_wanted_sql[];

static Quantity size_of(const Finding *finding, const char *column)
{
    return units_bytes(finding_number(finding, column));
}

static bool has_text(const Finding *finding, const char *column, const char *text)
{
    return tenant_row_has(finding->cases, finding->row, column, text);
}

static void claim_shortage(Finding *finding)
{
    bool is_own = has_text(finding, "cause", "own-limit");
    finding_claim(finding, "%s stalled for memory for %.0f%% of the time that it wanted to run",
                  finding->name, finding_percent(finding, "lost_ns", "wanted_ns"));
    if (has_text(finding, "cause", "host"))
        finding_claim(finding, ", while the host was short of it");
    else if (finding_text(finding, "cause"))
        finding_claim(finding, is_own ? ", under its own limit" : ", under a shared limit");
    if (finding_text(finding, "setting"))
        finding_claim(finding, " of %s", size_of(finding, "limit_bytes").text);
}

static void show_footprint(Finding *finding)
{
    finding_show(finding, "It lost %s.", finding_duration(finding, "lost_ns").text);
    if (!isnan(finding_number(finding, "swapped_bytes")))
        finding_show(finding, " It had %s resident and %s in swap.",
                     size_of(finding, "resident_bytes").text,
                     size_of(finding, "swapped_bytes").text);
    if (finding_number(finding, "major_fault_rate") > 0)
        finding_show(finding, " It took %s major faults a second.",
                     units_count(finding_number(finding, "major_fault_rate")).text);
    if (finding_text(finding, "setting"))
        finding_show(finding, " The limit is %s of the cgroup %s.",
                     finding_text(finding, "setting"), finding_text(finding, "limit_cgroup"));
}

// Ends the claim with the culprit and the reason, and gives its name; or NULL.
static const char *claim_culprit(Finding *finding)
{
    if (finding_number(finding, "has_outgrown") == 1) {
        finding_claim(finding, ", because its own memory grew.");
        return NULL;
    }
    g_autoptr(Table) rival = finding_select(finding, "SELECT * FROM fact_named WHERE id = :rival");
    if (!rival || table_length(rival) == 0) {
        finding_claim(finding, ".");
        return NULL;
    }
    const char *name = table_text(rival, 0, "name");
    if (finding_number(finding, "is_to_blame") != 1) {
        finding_claim(finding, ". It contends with ");
        finding_claim_tenant(finding, rival, 0);
        finding_claim(finding, ", and no one tenant is to blame.");
        return NULL;
    }
    finding_claim(finding, ", because ");
    finding_claim_tenant(finding, rival, 0);
    if (has_text(finding, "reason", "holds"))
        finding_claim(finding, " holds %s.", size_of(finding, "rival_resident_bytes").text);
    else if (has_text(finding, "reason", "allocates"))
        finding_claim(finding, " keeps taking new pages.");
    else if (finding_number(finding, "rival_grown_bytes") >= MIB)
        finding_claim(finding, " grew by %s.", size_of(finding, "rival_grown_bytes").text);
    else
        finding_claim(finding, " had grown.");
    if (finding_number(finding, "rival_reclaim_bytes") > 0)
        finding_show(finding, " %s was reclaimed to make room for %s.",
                     size_of(finding, "rival_reclaim_bytes").text, name);
    finding_blame(finding, name, table_text(rival, 0, "key"));
    return finding->culprit;
}

// A limit under which all that is in swap would fit, or NAN. Where nothing is, it is files that are
// read again, and how much they need is not known.
static double find_wanted_mib(Finding *finding)
{
    g_autoptr(Table) wanted = finding_select(finding, finding_memory_wanted_sql);
    double swapped_bytes = wanted ? table_real(wanted, 0, "swapped_bytes") : 0;
    return swapped_bytes >= MIB
               ? ceil((finding_number(finding, "limit_bytes") + swapped_bytes) * LIMIT_MARGIN / MIB)
               : NAN;
}

// A container may have a systemd of its own, whose units have the names of the host's.
static bool is_set_by_tenant(const Finding *finding, const char *cgroup)
{
    g_autofree char *inside = g_strconcat(finding_text(finding, "cgroup") ?: "", "/", NULL);
    return !has_text(finding, "kind", "vm") && g_str_has_prefix(cgroup, inside);
}

// On cgroup v1, runtimes set a limit on memory plus swap, which the new one could exceed.
static char *spell_raise(const Finding *finding, double mib)
{
    const char *cgroup = finding_text(finding, "limit_cgroup");
    const char *setting = finding_text(finding, "setting");
    const char *mount = finding_text(finding, "memory_mount");
    bool is_v1 = g_str_equal(setting, "memory.limit_in_bytes");
    if (!mount || is_set_by_tenant(finding, cgroup) ||
        !remedy_may_change_cgroup(finding->cases, finding->row, cgroup) ||
        (is_v1 && finding_text(finding, "runtime_id")))
        return NULL;
    g_autofree char *unit = remedy_unit(finding->cases, finding->row, cgroup);
    if (unit && is_v1)
        return NULL;
    if (unit)
        return g_strdup_printf(SET_PROPERTY "%s %s=%.0fM", unit,
                               g_str_equal(setting, "memory.high") ? "MemoryHigh" : "MemoryMax",
                               mib);
    g_autofree char *path = g_strconcat(mount, cgroup, "/", setting, NULL);
    g_autofree char *file = remedy_quote(path);
    return file ? g_strdup_printf("echo %.0fM > %s", mib, file) : NULL;
}

static void advise_on_limit(Finding *finding, const char *culprit)
{
    if (culprit)
        finding_advise(finding, "Give %s a limit of its own, or move it out of that cgroup. ",
                       culprit);
    else if (has_text(finding, "cause", "own-limit"))
        finding_advise(finding, "No neighbour is to blame. ");
    double mib = finding_text(finding, "setting") ? find_wanted_mib(finding) : NAN;
    double added_bytes = mib * MIB - finding_number(finding, "limit_bytes");
    if (added_bytes > finding_number(finding, "available_bytes")) {
        finding_advise(finding, "The limit would have to be %s, for which the host has no room",
                       units_bytes(mib * MIB).text);
        return;
    }
    finding_advise(finding, culprit ? "Or raise the limit" : "Raise the limit");
    if (!isnan(mib)) {
        finding_advise(finding, " to %s, so that what is in swap fits",
                       units_bytes(mib * MIB).text);
        finding->command = spell_raise(finding, mib);
    }
}

static void word_host_memory(Finding *finding)
{
    claim_shortage(finding);
    show_footprint(finding);
    const char *culprit = claim_culprit(finding);
    // The disk that holds its swap would not matter if its pages stayed in memory.
    if (finding_number(finding, "reads_only_pages") == 1 &&
        finding_number(finding, "swapped_bytes") >= MIB)
        finding_explain(finding, "disk-limit disk-neighbour slow-disk");
    if (finding_text(finding, "limit_cgroup")) {
        advise_on_limit(finding, culprit);
        return;
    }
    if (culprit)
        finding_advise(finding, "Limit the memory of %s, or move one of them to another host",
                       culprit);
    else if (finding_text(finding, "cause"))
        finding_advise(finding, "Free some of the host's memory, or move a tenant to another host");
    else if (finding_number(finding, "measures_reclaim") != 1)
        finding_advise(finding, "Finding who is to blame needs BPF");
    else
        finding_advise(finding,
                       "No reclaim was seen, so its pages may have been taken earlier, and "
                       "the stalls then end once they are back");
    finding_advise(finding, ". To see who has how much");
    finding->command = finding_look(finding, "memory");
}

static void word_remote_memory(Finding *finding)
{
    double home = finding_number(finding, "home_node"), away = finding_number(finding, "away_node");
    finding_claim(finding, "%s has %.0f%% of its memory on another NUMA node than it runs on.",
                  finding->name, 100 * finding_number(finding, "remote_fraction"));
    finding_show(
        finding, "Node %.0f has %.0f%% of its %s, and %.0f%% of its CPU time was on node %.0f.",
        home, 100 * finding_number(finding, "home_share"), size_of(finding, "resident_bytes").text,
        100 * finding_number(finding, "away_share"), away);
    if (home != away && finding_number(finding, "home_share") >= 0.75 &&
        finding_number(finding, "home_idle_cpus") >= 0.75 * finding_number(finding, "away_cpus")) {
        finding_advise(finding,
                       "Keep it to node %.0f, which has its memory and idle CPUs: pin it to that "
                       "node's CPUs, and to no others",
                       home);
        finding_explain(finding, "pinning");
        return;
    }
    finding_advise(finding,
                   "Keep it to node %.0f, if that has the room: pin it to that node's CPUs, and "
                   "move its memory there (virsh numatune, cpuset.mems or migratepages)",
                   away);
}

// clang-format off
DEFINE_RULE(host_memory, "host-memory", finding_host_memory_sql,
    .when = finding_host_memory_when_sql,
    .thresholds = finding_memory_thresholds_sql,
    .explains = "vcpu-blocked stall exit-storm",
    .subject = "memory",
    .blind = "SELECT 'not recorded', NULL WHERE NOT EXISTS "
             "(SELECT * FROM meta WHERE key = 'measures_memory') "
             "UNION ALL SELECT 'needs BPF', 'VMs in swap' WHERE NOT EXISTS "
             "(SELECT * FROM meta WHERE key = 'knows_blocked' AND value)");
DEFINE_RULE(remote_memory, "remote-memory", finding_remote_memory_sql,
    .thresholds = finding_memory_thresholds_sql);
