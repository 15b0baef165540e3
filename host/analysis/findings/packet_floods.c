// A tenant that loses its CPU to the softirqs that handle another tenant's packets.
#include "host/analysis/findings/remedy.h"
#include "host/analysis/findings/rule.h"

#include <math.h>

static void show_losses(Finding *finding, const char *culprit, bool is_sender)
{
    if (!isnan(finding_number(finding, "packets")))
        finding_show(finding, "%s %s %s packets a second through %s. ", culprit,
                     is_sender ? "sent" : "received", finding_rate(finding, "packets").text,
                     finding_text(finding, "interface"));
    finding_show(finding,
                 "Its packets took %.0f%% of a CPU in softirqs, and %.0f%% of what %s lost. "
                 "Softirqs cut into %s for %s, which shows as no steal, and it waited behind them "
                 "for %s.",
                 finding_percent(finding, "softirq_ns", NULL),
                 finding_percent(finding, "culprit_ns", "lost_ns"), finding->name, finding->name,
                 finding_duration(finding, "cut_ns").text,
                 finding_duration(finding, "behind_ns").text);
}

// Without steering, a packet is handled on the CPU that sent it, within the sender's own time.
static void advise_on_steering(Finding *finding, const char *culprit)
{
    const char *interface = finding_text(finding, "interface");
    g_autofree char *path = g_strconcat("/sys/class/net/", interface, NULL);
    g_autofree char *folder = interface ? remedy_quote(path) : NULL;
    finding_advise(finding,
                   "RPS moves those packets to other CPUs. Turn it off on that interface, so that "
                   "%s pays for its own",
                   culprit);
    if (folder)
        finding->command = g_strdup_printf("echo 0 | tee %s/queues/rx-*/rps_cpus", folder);
}

static void word_packet_flood(Finding *finding)
{
    const char *culprit = finding_text(finding, "culprit") ?: "[unknown]";
    const char *path = finding_text(finding, "path");
    bool is_sender = g_strcmp0(path, "received") != 0;
    finding_claim(finding,
                  "%s lost %.0f%% of the time that it wanted to run to softirqs for the packets "
                  "that %s %s.",
                  finding->name, MIN(finding_percent(finding, "lost_ns", "wanted_ns"), 100),
                  culprit, is_sender ? "sent" : "received");
    show_losses(finding, culprit, is_sender);
    finding_blame(finding, culprit, finding_text(finding, "culprit_key"));
    if (finding_percent(finding, "behind_ns", "queued_ns") >= 50)
        finding_explain(finding, WAIT_CODES " stall");

    if (g_strcmp0(path, "steered") == 0)
        advise_on_steering(finding, culprit);
    else if (is_sender)
        finding_advise(finding,
                       "A packet is handled on the CPU that sends it: keep %s to other CPUs, or "
                       "have it send fewer",
                       culprit);
    else
        finding_advise(finding,
                       "They come from outside: filter them before they reach this host, or keep "
                       "the network card's interrupts off %s's CPUs, in "
                       "/proc/irq/*/smp_affinity_list and rps_cpus",
                       finding->name);
}

extern const char finding_packet_flood_when_sql[];

DEFINE_RULE(packet_flood, "packet-flood", finding_packet_flood_sql,
            .when = finding_packet_flood_when_sql, .explains = "interrupts",
            .explains_in_culprit = WAIT_CODES " packet-drops", .subject = "packet floods",
            .blind = "SELECT 'not recorded' WHERE NOT EXISTS "
                     "(SELECT * FROM meta WHERE key = 'knows_packets' AND value)");
