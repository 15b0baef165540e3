#include "host/analysis/findings/rule.h"

#include <math.h>

static const char *text_of(const Finding *finding, const char *column)
{
    return finding_text(finding, column) ?: "[unknown]";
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

DEFINE_RULE(packet_drops, "packet-drops", finding_packet_drops_sql, .subject = "packet drops",
            .blind = "SELECT 'not recorded' WHERE NOT EXISTS (SELECT * FROM net) "
                     "AND NOT EXISTS (SELECT * FROM meta WHERE key = 'knows_nets' AND value)");
DEFINE_RULE(interrupts, "interrupts", finding_interrupts_sql, .subject = "interrupts",
            .blind = "SELECT 'not recorded' WHERE EXISTS (SELECT * FROM budget WHERE run_ns > 0) "
                     "AND NOT EXISTS (SELECT * FROM interrupt)");
