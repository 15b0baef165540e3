#include "host/analysis/findings/rivals.h"

#include <math.h>

extern const char finding_stall_function_sql[];

typedef struct {
    const char *cause;
    const char *waited_for; // as in Finding; "" for the culprit
    const char *words;
    const char *before_culprit;
    const char *advice;
    const char *view;
} StallCause;

// The last is for any other.
static const StallCause causes[] = {
    { "neighbour", "", "waiting for a CPU", " behind ", "Give it a less crowded CPU", "stalls" },
    { "host", "", "waiting for a CPU", " behind ", "Give it a less crowded CPU", "stalls" },
    { "self", "self", "waiting for a CPU behind its own threads", NULL,
      "Give it more CPUs, unless that thread is meant to give way", "stalls" },
    { "quota", "quota", "held back by a CPU limit", NULL, "If the limit is not meant, raise it",
      "steal" },
    { "wakeup", "other", "waiting for an idle CPU to wake up", NULL,
      "Look at the CPUs' idle states, and at the hypervisor if this host is a guest", "stalls" },
    { "forced-idle", "other", "waiting for a CPU that was kept idle", NULL,
      "Look for core scheduling, and for a real-time limit", "stalls" },
    { "unattributed", "other", "waiting for a CPU", NULL, "What ran meanwhile was not seen",
      "stalls" },
    { "memory", NULL, "waiting for its memory", ", which was taken by ",
      "Look at its memory limit, and at the host's swap", "blocked" },
    { "disk", NULL, "waiting for a disk", ", behind ", "Look at the storage behind it", "blocked" },
    { "vmm-lock", NULL, "waiting for a lock of its VMM", ", held by ",
      "Find what keeps the holder, such as slow storage", "blocked" },
    { "paused", NULL, "while it was stopped or frozen", " by ",
      "If that was not meant, find what stops it", "blocked" },
    { "migration", NULL, "while it was migrated", NULL, "That ends with the migration", "blocked" },
    { NULL, NULL, "asleep on the host", ", behind ", "Look at where it slept", "blocked" },
};

static const StallCause *find_cause(const char *name)
{
    const StallCause *cause = causes;
    while (cause->cause && g_strcmp0(cause->cause, name) != 0)
        cause++;
    return cause;
}

static void claim_source(Finding *finding, const StallCause *cause, const Table *culprits)
{
    g_autoptr(Table) functions = finding_select(finding, finding_stall_function_sql);
    const char *function =
        functions && table_length(functions) > 0 ? table_text(functions, 0, "function") : NULL;
    finding_claim(finding, ", %s", cause->words);
    // A block's function is where the victim slept, but for a lock, where it is the holder's.
    if (function && !cause->waited_for && g_strcmp0(cause->cause, "vmm-lock") != 0) {
        if (g_strcmp0(cause->cause, "paused") != 0)
            finding_claim(finding, " (in %s)", function);
        function = NULL;
    }
    if (cause->before_culprit && table_length(culprits) > 0) {
        finding_claim(finding, "%s", cause->before_culprit);
        const char *name =
            rival_claim(finding, culprits, finding_text(finding, "process"), function);
        finding_blame(finding, name, table_text(culprits, 0, "key"));
    } else if (cause->waited_for && !*cause->waited_for) {
        finding_claim(finding, " behind many others");
    } else if (function) {
        finding_claim(finding, " (in %s)", function);
    }
    finding_claim(finding, ".");
}

static void show_stalls(Finding *finding)
{
    finding_show(finding, "That is %s, or %.0f%% of the time that it wanted to run in these %s.",
                 finding_duration(finding, "stalled_ns").text,
                 finding_percent(finding, "stalled_ns", "wanted_ns"),
                 units_duration(finding->window_ns).text);
    finding_show(finding, finding_number(finding, "times") > 1 ? " The longest hit " : " It hit ");
    if (isnan(finding_number(finding, "vcpu")))
        finding_show(finding, "thread %.0f", finding_number(finding, "host_tid"));
    else
        finding_show(finding, "vCPU %.0f", finding_number(finding, "vcpu"));
    g_autofree char *when =
        wall_clock_tell(wall_clock_of(analysis_recording(finding->analysis)),
                        table_figure(finding->cases, finding->row, "began_ns"), 2);
    finding_show(finding, " at %s%s.", when,
                 finding_number(finding, "has_ended") > 0 ? "" : ", and had not ended");
}

static void word_stall(Finding *finding)
{
    const StallCause *cause = find_cause(finding_text(finding, "cause"));
    g_autoptr(Table) culprits =
        finding_select(finding, "SELECT * FROM fact_named WHERE id = :culprit");
    if (!culprits)
        return;
    finding_claim(finding, "%s stood still %s, for %s%s", finding->name,
                  finding_times(finding, "times").text,
                  finding_number(finding, "times") > 1 ? "up to " : "",
                  finding_duration(finding, "longest_ns").text);
    claim_source(finding, cause, culprits);
    show_stalls(finding);
    if (cause->waited_for) {
        finding->waited_for =
            g_strdup(*cause->waited_for ? cause->waited_for : finding->culprit_key ?: MANY_RIVALS);
        finding_explain(finding, WAIT_CODES);
    }
    if (cause->waited_for && finding->culprit)
        finding_advise(finding,
                       "Keep the two on different CPUs, and see whether %s has a real-time policy "
                       "or a far higher weight",
                       finding_text(finding, "process") ?: finding->culprit);
    else
        finding_advise(finding, "%s", cause->advice);
    finding_advise(finding, ". To see more");
    finding->command = finding_look_at_tenant(finding, cause->view, "--tenant", NULL);
}

DEFINE_RULE(stall, "stall", finding_stall_sql, .subject = "stalls",
            .blind = "SELECT 'not recorded' FROM fact_intervals WHERE NOT are_listed");
