#include "host/analysis/findings/pinning.h"
#include "host/analysis/findings/remedy.h"
#include "host/analysis/findings/rule.h"

extern const char finding_culprits_sql[], finding_hottest_sql[];

#define CASES_OF(cause) "SELECT * FROM fact_cause WHERE cause = '" cause "'"

static void claim_wait(Finding *finding)
{
    finding_claim(finding,
                  "%s waited for a CPU %.0f%% of the time that it wanted one: ", finding->name,
                  finding_percent(finding, "wait_ns", "runnable_ns"));
}

static void show_wait(Finding *finding, const char *cause)
{
    finding_show(finding, "In %s it ran for %s and waited for %s, %s of that %s.",
                 units_duration(finding->window_ns).text, finding_duration(finding, "cpu_ns").text,
                 finding_duration(finding, "wait_ns").text,
                 finding_duration(finding, "cause_ns").text, cause);
    pinning_show(finding);
}

// What the worst culprit ran while the finding's tenant waited.
static void claim_hottest(Finding *finding, const Table *culprits)
{
    g_autoptr(Table) hottest =
        analysis_select(finding->analysis, finding_hottest_sql,
                        FIELDS(field_id("id", table_figure(finding->cases, finding->row, "id")),
                               field_id("culprit", table_figure(culprits, 0, "id"))),
                        &finding->error);
    if (!hottest || table_length(hottest) == 0)
        return;
    const char *process = table_text(hottest, 0, "process");
    const char *function = table_text(hottest, 0, "function");
    if (process && function)
        finding_claim(finding, " (%s, in %s)", process, function);
    else if (process || function)
        finding_claim(finding, " (in %s)", process ?: function);
}

// Gives the culprits, the worst first.
static Table *claim_culprits(Finding *finding)
{
    Table *culprits = finding_select(finding, finding_culprits_sql);
    double rest = finding_percent(finding, "cause_ns", "runnable_ns");
    size_t row = 0;
    claim_wait(finding);
    for (; culprits && row < table_length(culprits); row++) {
        double points =
            100 * table_real(culprits, row, "wait_ns") / finding_number(finding, "runnable_ns");
        if (points < 1)
            break;
        finding_claim(finding, row ? ", %.0f behind " : "%.0f points behind ", points);
        finding_claim_tenant(finding, culprits, row);
        if (row == 0) {
            claim_hottest(finding, culprits);
            finding_blame(finding, table_text(culprits, 0, "name"), table_text(culprits, 0, "key"));
        }
        rest -= points;
    }
    if (row == 0 || rest >= 1)
        finding_claim(finding, row ? ", %.0f behind others" : "%.0f points behind many others",
                      rest);
    finding_claim(finding, ".");
    return culprits;
}

static void advise_on_culprit(Finding *finding, const Table *culprits)
{
    bool has_culprit = finding->culprit_key;
    if (has_culprit && tenant_row_has(culprits, 0, "runtime", OWN_RUNTIME)) {
        finding_advise(finding, "That is the cost of measuring, and ends with it. To lessen it, "
                                "lower -F, or start virtprof on other CPUs with taskset");
        return;
    }
    if (pinning_advise(finding))
        return;
    if (has_culprit && table_text(culprits, 0, "policy")) {
        finding_advise(finding,
                       "%s has real-time threads, which go first and pass ordinary CPU "
                       "limits by: keep them on other CPUs, or end their real-time policy",
                       finding->culprit);
        return;
    }
    if (has_culprit && table_real(culprits, 0, "limit_cpus") > 0)
        finding->command = remedy_limit(culprits, 0, table_real(culprits, 0, "limit_cpus"));
    if (finding->command) {
        finding_advise(finding, "Keep them on different CPUs, or halve what %s may use",
                       table_text(culprits, 0, "name") ?: "");
        return;
    }
    // An import's samples are not matched with those who waited.
    g_autofree char *source = recording_meta_text(analysis_recording(finding->analysis), "source");
    bool is_import = g_strcmp0(source, "import") == 0;
    finding_advise(finding, "Move that work to other CPUs, or limit it. To see %s",
                   is_import ? "who ran where" : "what it is");
    finding->command = is_import ? finding_look(finding, "cpus")
                                 : finding_look_at_tenant(finding, "processes", "--victim", NULL);
}

static void word_noisy_neighbour(Finding *finding)
{
    g_autoptr(Table) culprits = claim_culprits(finding);
    show_wait(finding, "behind other tenants");
    advise_on_culprit(finding, culprits);
}

static void word_host_work(Finding *finding)
{
    g_autoptr(Table) culprits = claim_culprits(finding);
    show_wait(finding, "behind the host's own work");
    advise_on_culprit(finding, culprits);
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
    finding_claim(finding, "%.0f points behind its own %s.",
                  finding_percent(finding, "cause_ns", "runnable_ns"),
                  tenant_row_has(finding->cases, finding->row, "kind", "vm") && !is_helper
                      ? "vCPUs"
                      : "threads");
    show_wait(finding, "behind itself");
    if (is_helper) {
        finding_show(finding, " Its %s threads ran for %s.", table_text(helpers, 0, "role") ?: "",
                     units_duration(table_real(helpers, 0, "cpu_ns")).text);
        pinning_advise_on_helpers(finding, table_text(helpers, 0, "role"));
    } else if (!pinning_advise(finding)) {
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
    finding_claim(finding, "%.0f points %s.", finding_percent(finding, "cause_ns", "runnable_ns"),
                  waits_behind_nobody[i].cause);
    show_wait(finding, "behind nobody that was seen");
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

DEFINE_RULE(noisy_neighbour, "noisy-neighbour", CASES_OF("neighbour"));
DEFINE_RULE(host_work, "host-work", CASES_OF("host"));
DEFINE_RULE(own_threads, "own-threads", CASES_OF("self"));
DEFINE_RULE(unexplained_wait, "unexplained-wait", CASES_OF("other"));
DEFINE_RULE(host_steal, "host-steal", finding_host_steal_sql);
DEFINE_RULE(overcommitted, "overcommitted", finding_overcommitted_sql);
