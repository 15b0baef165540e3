// A vCPU that sleeps on the host against its will. Memory, pauses and migrations have rules of
// their own.
#include "host/analysis/findings/rule.h"

typedef struct {
    const char *cause; // NULL for any other
    const char *words;
    const char *advice;
} Wording;

static const Wording blocks[] = {
    { "disk", "waiting for the host's storage",
      "Its VMM does I/O in the vCPU's own thread: move that file to faster storage, or give the "
      "device an I/O thread" },
    { NULL, "in the host",
      "Look for a device's back end that does not answer, such as a serial port's socket, or for "
      "changes to the VM's memory map" },
};

static const Wording holders[] = {
    { "disk", "waited for storage",
      "The whole VM waits whenever that thread does: move the file that it uses to faster storage, "
      "or give the VM's disks an I/O thread" },
    { "memory", "waited for memory", "Keep the VMM's own memory out of swap" },
    { "paused", "was stopped",
      "Let that thread run: detach its debugger or tracer, or thaw its cgroup" },
    { NULL, "slept",
      "The thread waits for something outside the VM: look for a slow disk under a snapshot, a "
      "block job or a reset, or for a device's back end that does not answer" },
};

static const Wording *find_wording(const Wording *wording, const char *cause)
{
    while (wording->cause && g_strcmp0(wording->cause, cause) != 0)
        wording++;
    return wording;
}

static const char *word_lock(Finding *finding)
{
    const char *thread = finding_text(finding, "thread");
    const char *function = finding_text(finding, "function");
    const char *cause = finding_text(finding, "thread_cause");
    const Wording *holder = find_wording(holders, cause);
    finding_claim(finding, ", behind its VMM's lock");
    if (!thread)
        return "Find the thread of its VMM that holds the lock";

    finding_blame(finding, thread, finding->key);
    finding_claim(finding, ", which its thread %s held", thread);
    finding_show(finding, " For %s of that, %s (TID %.0f) held the lock",
                 finding_duration(finding, "part_ns").text, thread,
                 finding_number(finding, "host_tid"));
    if (!function && !cause) {
        finding_show(finding, " and was not seen to sleep.");
        return "See whether that thread is busy or waits for a CPU, and give it one of its own";
    }
    finding_claim(finding, " while it %s", holder->words);
    finding_show(finding, " and %s%s%s.", holder->words, function ? " in " : "", function ?: "");
    if (!holder->cause && finding_number(finding, "helpers_disk_ns") > 0)
        finding_show(finding, " The VMM's other threads waited for storage for %s.",
                     finding_duration(finding, "helpers_disk_ns").text);
    return holder->advice;
}

static const char *word_block(Finding *finding, const char *cause)
{
    const Wording *block = find_wording(blocks, cause);
    finding_claim(finding, ", %s", block->words);
    if (finding_text(finding, "function"))
        finding_show(finding, " For %s of that it was in %s.",
                     finding_duration(finding, "part_ns").text, finding_text(finding, "function"));
    return block->advice;
}

static void word_vcpu_blocked(Finding *finding)
{
    const char *cause = finding_text(finding, "cause");
    finding_claim(finding,
                  "%s's vCPU %.0f was blocked for %.0f%% of the time that it wanted to run",
                  finding->name, finding_number(finding, "vcpu"),
                  finding_percent(finding, "lost_ns", "wanted_ns"));
    finding_show(finding, "In %s it ran for %s and was blocked for %s, which shows as no steal.",
                 finding_duration(finding, "wall_ns").text,
                 finding_duration(finding, "run_ns").text,
                 finding_duration(finding, "lost_ns").text);
    if (!cause) {
        finding_advise(finding, "Unless it was paused, look for host swap, slow storage behind its "
                                "memory, or a stalled emulator. To see in which exits it slept");
    } else {
        bool is_lock = g_str_equal(cause, "vmm-lock");
        const char *advice = is_lock ? word_lock(finding) : word_block(finding, cause);
        finding_advise(finding, "%s. To see where its threads slept", advice);
    }
    finding_claim(finding, ".");
    finding->command =
        finding_look_at_tenant(finding, cause ? "blocked" : "exits", "--tenant", NULL);
}

extern const char finding_vcpu_blocked_when_sql[];

DEFINE_RULE(vcpu_blocked, "vcpu-blocked", finding_vcpu_blocked_sql,
            .when = finding_vcpu_blocked_when_sql, .explains = "stall", .subject = "blocked vCPUs",
            .blind = "SELECT 'not recorded' WHERE EXISTS (SELECT * FROM present JOIN vcpu"
                     " ON vcpu.tenant = present.id) AND NOT EXISTS (SELECT * FROM budget"
                     " WHERE blocked_ns NOT NULL)");
