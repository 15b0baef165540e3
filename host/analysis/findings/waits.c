#include "host/analysis/findings/pinning.h"
#include "host/analysis/findings/rivals.h"

extern const char finding_culprits_sql[], finding_wait_times_sql[], finding_waits_unseen_sql[];

#define CASES_OF(cause)                                                                            \
    "SELECT * FROM fact_cause WHERE cause = '" cause "'", .when = finding_wait_times_sql

static void claim_wait(Finding *finding)
{
    finding_claim(finding,
                  "%s waited for a CPU %.0f%% of the time that it wanted to run: ", finding->name,
                  finding_percent(finding, "wait_ns", "wanted_ns"));
}

// A wait that was little but a few long stalls is better told as those, unless it never let up.
static void weigh_stalls(Finding *finding)
{
    if (finding_percent(finding, "stalled_ns", "cause_ns") >= 75 &&
        (finding->is_incident || !finding->is_critical))
        return;
    finding_explain(finding, "stall");
    if (finding_number(finding, "longest_ns") > 0)
        finding_show(finding, ", and up to %s at a time",
                     finding_duration(finding, "longest_ns").text);
}

static void show_wait(Finding *finding)
{
    finding_show(finding, "In %s it ran for %s and waited for %s",
                 units_duration(finding->window_ns).text, finding_duration(finding, "cpu_ns").text,
                 finding_duration(finding, "wait_ns").text);
    weigh_stalls(finding);
    finding_show(finding, ".");
}

static void word_noisy_neighbour(Finding *finding)
{
    g_autoptr(Table) rivals = finding_select(finding, finding_culprits_sql);
    if (!rivals)
        return;
    if (finding_number(finding, "has_both_kinds") == 1)
        finding_cover(finding, RIVAL_CODES);
    claim_wait(finding);
    rivals_claim(finding, rivals);
    show_wait(finding);
    rivals_show_reason(finding, rivals);
    pinning_show(finding);
    rivals_advise(finding, rivals);
}

static void word_host_work(Finding *finding)
{
    word_noisy_neighbour(finding);
}

static void word_own_threads(Finding *finding)
{
    g_autoptr(Table) helpers =
        finding_select(finding, "SELECT role, cpu_ns FROM usage WHERE tenant = :id AND role NOT IN"
                                " ('vcpu', 'task') ORDER BY cpu_ns DESC LIMIT 1");
    // Two threads that share a CPU each wait for as long as the other runs.
    bool is_helper = helpers && table_length(helpers) > 0 &&
                     table_real(helpers, 0, "cpu_ns") >= finding_number(finding, "cause_ns") / 8;
    claim_wait(finding);
    finding_claim(
        finding, "%.0f%% behind its own %s.", finding_percent(finding, "cause_ns", "wanted_ns"),
        tenant_row_has(finding->cases, finding->row, "kind", "vm") && !is_helper ? "vCPUs"
                                                                                 : "threads");
    finding->waited_for = g_strdup("self");
    show_wait(finding);
    pinning_show(finding);
    if (is_helper) {
        finding_show(finding, " Its %s threads ran for %s.", table_text(helpers, 0, "role") ?: "",
                     units_duration(table_real(helpers, 0, "cpu_ns")).text);
        pinning_advise_on_helpers(finding, table_text(helpers, 0, "role"));
    } else if (!pinning_advise(finding)) {
        // Any parallel build does this, and gets all the CPU that there is.
        finding->is_critical &= finding->is_vm;
        finding_advise(finding, "It has more busy threads than CPUs: give it more, or run fewer");
    }
}

// The first that has half of the wait speaks for it; the last has all.
static const struct {
    const char *column;
    const char *cause;
    const char *advice;
    const char *command;
} waits_behind_nobody[] = {
    { "forced_idle_ns", "mostly for a CPU that was kept idle",
      "The scheduler would not run it there. Look for core scheduling, which idles a core's other "
      "thread, and for a real-time or deadline limit" },
    { "wakeup_ns", "mostly for an idle CPU to wake up",
      "It sleeps and wakes often, and idle CPUs are slow to answer. Look at their idle states",
      "cpupower idle-info" },
    { "cause_ns", "for a cause that is not known",
      "Blame needs BPF, and a window of whole detail periods. Check", "virtprof doctor" },
};

static void word_unexplained_wait(Finding *finding)
{
    size_t i = 0;
    while (i + 1 < G_N_ELEMENTS(waits_behind_nobody) &&
           finding_percent(finding, waits_behind_nobody[i].column, "cause_ns") < 50)
        i++;
    claim_wait(finding);
    finding_claim(finding, "%.0f%% %s.", finding_percent(finding, "cause_ns", "wanted_ns"),
                  waits_behind_nobody[i].cause);
    finding->waited_for = g_strdup("other");
    show_wait(finding);
    finding_advise(finding, "%s", waits_behind_nobody[i].advice);
    finding->command = g_strdup(waits_behind_nobody[i].command);
}

static void word_overcommitted(Finding *finding)
{
    finding_claim(finding,
                  "The host is overcommitted: its CPUs were %.0f%% busy, and %.0f tenants "
                  "queued for them.",
                  100 - 100 * finding_number(finding, "idle"), finding_number(finding, "victims"));
    finding_show(finding,
                 "On average %.1f threads were waiting, for %.0f CPUs that carry %.0f vCPUs.",
                 finding_number(finding, "queued_ns") / finding->window_ns,
                 finding_number(finding, "cpus"), finding_number(finding, "vcpus"));
    finding_advise(finding, "Pinning cannot help. Move or limit the largest tenants");
    finding->command = finding_look(finding, "tenants");
}

static void word_host_steal(Finding *finding)
{
    finding_claim(
        finding,
        "This host is itself a guest, and its hypervisor withheld a CPU for %.0f%% of the "
        "time that one was wanted.",
        finding_percent(finding, "steal_ns", "wanted_ns"));
    finding_show(finding,
                 "In %s it took %s from %.0f of the %.0f CPUs. Here that counts as the tenants' "
                 "CPU time, so they lost more than their waits show.",
                 units_duration(finding->window_ns).text,
                 finding_duration(finding, "steal_ns").text, finding_number(finding, "cpus"),
                 finding_number(finding, "host_cpus"));
    finding_advise(finding, "The cause is outside this host: record on its hypervisor, or ask "
                            "whoever runs that about its load and limits");
}

DEFINE_RULE(noisy_neighbour, "noisy-neighbour", CASES_OF("neighbour"),
            .explains_in_culprit = RIVAL_CODES, .subject = "CPU waits",
            .blind = finding_waits_unseen_sql);
DEFINE_RULE(host_work, "host-work", CASES_OF("host"), .explains_in_culprit = RIVAL_CODES);
DEFINE_RULE(own_threads, "own-threads", CASES_OF("self"));
DEFINE_RULE(unexplained_wait, "unexplained-wait", CASES_OF("other"));
DEFINE_RULE(host_steal, "host-steal", finding_host_steal_sql);
DEFINE_RULE(overcommitted, "overcommitted", finding_overcommitted_sql);
