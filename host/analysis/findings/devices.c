#include "host/analysis/findings/rule.h"

#include <math.h>

static const char *text_of(const Finding *finding, const char *column)
{
    return finding_text(finding, column) ?: "[unknown]";
}

static Quantity byte_rate(const Finding *finding, const char *column)
{
    return units_bytes(finding_number(finding, column) * NS_PER_S / finding->window_ns);
}

static void word_disk_neighbour(Finding *finding)
{
    const char *culprit = text_of(finding, "culprit");
    double mean_ns = finding_number(finding, "time_ns") / finding_number(finding, "requests");
    finding_claim(finding, "%s's requests to %s took %s each, while %s filled the device.",
                  finding->name, text_of(finding, "device"), units_duration(mean_ns).text, culprit);
    finding_show(
        finding,
        "%s made %s requests and moved %s a second, for %.0f%% of all requests' time "
        "there. %s made %s a second, which spent %.0f%% of their time in the host's queue.",
        culprit, finding_rate(finding, "culprit_requests").text,
        byte_rate(finding, "culprit_bytes").text, finding_percent(finding, "culprit_ns", "all_ns"),
        finding->name, finding_rate(finding, "requests").text,
        finding_percent(finding, "queue_ns", "time_ns"));
    finding_blame(finding, finding_text(finding, "culprit"), finding_text(finding, "culprit_key"));
    if (g_strcmp0(finding_text(finding, "culprit_runtime"), OWN_RUNTIME) == 0) {
        finding_advise(finding, "That is virtprof's own work: record to another device");
        return;
    }
    finding_advise(finding,
                   "Limit the I/O of %s (virsh blkdeviotune, or its cgroup's io.max), or move one "
                   "of them to another device. To see all who use it",
                   culprit);
    finding->command = finding_look(finding, "disks");
}

static void word_disk_limit(Finding *finding)
{
    finding_claim(finding, "%s ran at its own I/O limit on %s for %.0f%% of the time.",
                  finding->name, text_of(finding, "device"),
                  finding_percent(finding, "held_ns", NULL));
    finding_show(finding, "Its cgroup has %s, and it made %s requests and moved %s a second.",
                 text_of(finding, "setting"), finding_rate(finding, "requests").text,
                 byte_rate(finding, "bytes").text);
    finding_advise(finding, "No neighbour is to blame. If it needs more, raise the limit: io.max, "
                            "or blkio.throttle on cgroup v1, which virsh blkiotune sets");
}

// A full ring means that the guest is not taking its packets, and its vCPUs may show why.
static void advise_on_inbound_drops(Finding *finding)
{
    double least = 100 * finding_number(finding, "wait_share");
    double waited = finding_percent(finding, "wait_ns", "wall_ns");
    double blocked = finding_percent(finding, "blocked_ns", "wall_ns");
    if (waited >= least) {
        finding_show(finding, " Its vCPUs waited for a CPU %.0f%% of the time.", waited);
        finding_advise(finding, "A guest cannot drain its tap while its vCPUs wait. To see why");
        finding->command = finding_look_at_tenant(finding, "steal", "--victim", NULL);
    } else if (blocked >= least) {
        finding_show(finding, " Its vCPUs were paused or blocked %.0f%% of the time.", blocked);
        finding_advise(finding, "A guest cannot drain its tap while its vCPUs stand still");
    } else {
        finding_advise(finding, "It takes packets more slowly than they come: give it more queues, "
                                "or give the interface a longer txqueuelen");
    }
}

static void word_packet_drops(Finding *finding)
{
    bool is_inbound = finding_number(finding, "is_inbound") == 1;
    const char *reason = finding_text(finding, "reason");
    finding_claim(finding, "%.0f%% of the packets %s %s were dropped at %s.",
                  finding_percent(finding, "dropped", "packets"), is_inbound ? "for" : "from",
                  finding->name, text_of(finding, "interface"));
    finding_show(finding, "That is %.0f of %.0f.", finding_number(finding, "dropped"),
                 finding_number(finding, "packets"));
    if (reason)
        finding_show(finding, " The kernel's main reason is %s.", reason);
    if (is_inbound)
        advise_on_inbound_drops(finding);
    else
        finding_advise(finding, "The host did not take them: check that the interface is up and in "
                                "its bridge, and net.core.netdev_max_backlog");
}

static void word_interrupts(Finding *finding)
{
    double cpu = finding_number(finding, "cpu");
    finding_claim(finding, "%s lost %.0f%% of its run time on CPU %.0f to the host's interrupts.",
                  finding->name, finding_percent(finding, "lost_ns", "run_ns"), cpu);
    finding_show(finding, "Hard ones took %s and soft ones %s, none of which it sees as steal.",
                 finding_duration(finding, "hard_ns").text,
                 finding_duration(finding, "soft_ns").text);
    if (!isnan(finding_number(finding, "vcpu")))
        finding_show(finding, " Its vCPU %.0f is pinned there.", finding_number(finding, "vcpu"));
    finding_advise(finding,
                   "Pin it elsewhere, or steer interrupts off CPU %.0f in "
                   "/proc/irq/*/smp_affinity_list and rps_cpus. To see the handlers",
                   cpu);
    finding->command = finding_look_at_tenant(finding, "functions", "--tenant", NULL);
}

DEFINE_RULE(disk_neighbour, "disk-neighbour", finding_disk_neighbour_sql);
DEFINE_RULE(disk_limit, "disk-limit", finding_disk_limit_sql);
DEFINE_RULE(packet_drops, "packet-drops", finding_packet_drops_sql);
DEFINE_RULE(interrupts, "interrupts", finding_interrupts_sql);
