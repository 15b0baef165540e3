// Times the interrupts that land on a running thread.

#include "host/collect/interrupts/backlog.bpf.h"
#include "host/collect/ledger/current.bpf.h"

// A softirq may receive just one packet, and timing it would then add a tenth to that packet's
// cost. So where they come faster than one in RECEIVE_GAP_NS, a timed one stands for some before
// it.
enum {
    NET_RX_SOFTIRQ = 3,
    RECEIVE_GAP_NS = 400000,
    MOST_SKIPS = 256,
    MOST_SKIPPED_NS = 5 * RECEIVE_GAP_NS,
};

// A flood is so many of them, at a pace at which the hooks take about 3% of the CPU.
enum {
    FLOOD_SOFTIRQS = 10000,
    FLOOD_GAP_NS = 4000,
    FLOOD_LULL_NS = 250000, // on top of the gaps
};

// See softirq_hooks.h.
bool is_flooded; // user space has been told, and has not yet acted
__u64 soft_watched_ns;
__u64 soft_doubled_until_ns;

__u64 lost_interrupts;
__u64 lost_packets;

// User space empties these at least once an interval.
DEFINE_MAP(irq_sums, HASH, InterruptKey, InterruptSums, 1);
DEFINE_MAP(packet_sums, HASH, PacketKey, __u64, 1);

static __always_inline bool is_busy(void)
{
    return current_tid();
}

static __always_inline InterruptSums *current_sums(void)
{
    InterruptKey key = { ledger_running_slot(), bpf_get_smp_processor_id() };
    InterruptSums *sums = map_lookup_or_add(&irq_sums, &key, &(InterruptSums){ 0 });
    if (!sums)
        __sync_fetch_and_add(&lost_interrupts, 1);
    return sums;
}

SEC("raw_tp")
int on_hard_entry(void)
{
    Nesting *nesting = this_nesting();
    if (nesting && is_busy())
        nesting->hard_start_ns = bpf_ktime_get_ns();
    return 0;
}

SEC("raw_tp")
int on_hard_exit(void)
{
    Nesting *nesting = this_nesting();
    if (!nesting || !nesting->hard_start_ns)
        return 0;
    __u64 time_ns = bpf_ktime_get_ns() - nesting->hard_start_ns;
    nesting->hard_start_ns = 0;
    // Its time is no part of the soft interrupt that it may have cut into.
    if (nesting->soft_start_ns)
        nesting->soft_start_ns += time_ns;
    InterruptSums *sums = current_sums();
    if (sums)
        sums->hard_ns += time_ns;
    return 0;
}

// Packets cost their tenant's time even where they find the CPU idle.
SEC("raw_tp")
int BPF_PROG(on_soft_entry, __u32 vector)
{
    Nesting *nesting = this_nesting();
    if (!nesting)
        return 0;
    if (vector == NET_RX_SOFTIRQ && nesting->to_skip) {
        nesting->to_skip--;
    } else if (vector == NET_RX_SOFTIRQ || is_busy()) {
        nesting->sample = (PacketSample){ 0 };
        nesting->is_receiving = vector == NET_RX_SOFTIRQ;
        if (nesting->is_receiving)
            sample_backlog(nesting);
        nesting->soft_start_ns = bpf_ktime_get_ns();
    }
    return 0;
}

static __always_inline void look_for_flood(Nesting *nesting, __u64 gap_ns)
{
    __u64 count = nesting->skipped + 1;
    bool is_quick = gap_ns < count * FLOOD_GAP_NS + FLOOD_LULL_NS;
    nesting->flood_count = is_quick ? nesting->flood_count + count : 0;
    if (nesting->flood_count < FLOOD_SOFTIRQS || is_flooded)
        return;
    is_flooded = true;
    if (!emit_news(NEWS_FLOOD))
        is_flooded = false;
}

// Returns the time of the softirq with that of the ones that it stands for, and chooses the next.
static __always_inline __u64 weigh_receiving(Nesting *nesting, __u64 time_ns, __u64 now_ns)
{
    __u64 gap_ns = now_ns - nesting->received_ns;
    look_for_flood(nesting, gap_ns);
    __u64 skipped_ns = time_ns * nesting->skipped;
    if (skipped_ns > MOST_SKIPPED_NS)
        skipped_ns = MOST_SKIPPED_NS;
    __u64 mean_skips = (__u64)RECEIVE_GAP_NS * (nesting->skipped + 1) / (gap_ns + 1);
    __u64 choices = mean_skips < MOST_SKIPS / 2 ? 2 * mean_skips + 1 : MOST_SKIPS;
    nesting->skipped = nesting->to_skip = bpf_get_prandom_u32() % choices;
    nesting->received_ns = now_ns;
    return time_ns + skipped_ns;
}

static __always_inline void charge_packet(const PacketPath *path, __u64 time_ns)
{
    PacketKey key = { ledger_running_slot(), *path };
    __u64 *sum_ns = map_lookup_or_add(&packet_sums, &key, &(__u64){ 0 });
    if (sum_ns)
        __sync_fetch_and_add(sum_ns, time_ns);
    else
        __sync_fetch_and_add(&lost_packets, 1);
}

SEC("raw_tp")
int on_soft_exit(void)
{
    Nesting *nesting = this_nesting();
    if (!nesting || !nesting->soft_start_ns)
        return 0;
    __u64 start_ns = nesting->soft_start_ns;
    nesting->soft_start_ns = 0;
    bool is_receiving = nesting->is_receiving;
    nesting->is_receiving = false;
    if (start_ns < soft_watched_ns) // its own exit came in a pause
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    __u64 time_ns = now_ns - start_ns;
    if (is_receiving)
        time_ns = weigh_receiving(nesting, time_ns, now_ns);
    if (now_ns < soft_doubled_until_ns)
        time_ns *= 2;
    if (is_receiving)
        charge_packet(&nesting->sample.path, time_ns);
    InterruptSums *sums = is_busy() ? current_sums() : NULL;
    if (sums)
        sums->soft_ns += time_ns;
    return 0;
}
