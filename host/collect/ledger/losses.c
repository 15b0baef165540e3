#include "host/collect/ledger/losses.h"

#include "host/ledger/deltas.h"
#include "host/ledger/machine.h"
#include "mapping/tenant.h"

// In the order of Losses.counts.
static const char *const loss_names[] = {
    "switches_missed", "events_without_room", "wait_samples_lost",    "tenant_news_lost",
    "exits_lost",      "unknown_thread_ns",   "throttle_clocks_lost",
};

enum {
    LOSS_UNKNOWN_NS = 5
};

Losses losses_read(const Probe *probe, uint64_t time_ns)
{
    uint64_t gaps = 0, unknown_ns = 0;
    for (unsigned i = 0; i < probe->cpu_count; i++) {
        const Cpu *cpu = &probe->cpus[i];
        gaps += cpu->gaps;
        unknown_ns += cpu_unknown_ns(cpu, time_ns);
    }
    const Counters *counters = probe->counters;
    return (Losses){ { gaps, counters->slots_refused, counters->lost_samples, counters->lost_events,
                       counters->lost_exits, unknown_ns, counters->lost_clocks } };
}

// The time of threads that the kernel hid, or that had not even an overflow slot, is still CPU
// time: the host's.
void losses_record(const Losses *losses, Losses *recorded, Writer *writer, bool knows_quota)
{
    for (size_t i = 0; i < G_N_ELEMENTS(loss_names); i++) {
        Figure gain = take_gain(&recorded->counts[i], losses->counts[i], G_MAXINT64);
        if (gain)
            writer_count(writer, loss_names[i], gain);
        if (gain && i == LOSS_UNKNOWN_NS)
            writer_add(writer, &(UsageRow){ HOST_TENANT, writer_name(writer, "task"), gain, 0,
                                            knows_quota ? 0 : UNKNOWN });
    }
}
