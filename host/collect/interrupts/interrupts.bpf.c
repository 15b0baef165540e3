// Times the interrupts that land on a running thread. It reads none of the kernel's structures, so
// it loads without the cost of relocation.

#include "host/collect/bpf/kernel.bpf.h"
#include "host/collect/interrupts/shared.h"
#include "host/collect/ledger/current.bpf.h"

// A start is 0 outside an interrupt, and in one that found the CPU idle.
typedef struct {
    __u64 hard_start_ns;
    __u64 soft_start_ns;
} Nesting;

__u64 lost_interrupts;

DEFINE_MAP(irq_nesting, PERCPU_ARRAY, __u32, Nesting, 1);

// User space empties it at least once an interval.
DEFINE_MAP(irq_sums, HASH, InterruptKey, InterruptSums, 1);

static __always_inline Nesting *nesting_if_busy(void)
{
    __u32 zero = 0;
    return (__u32)bpf_get_current_pid_tgid() ? bpf_map_lookup_elem(&irq_nesting, &zero) : NULL;
}

static __always_inline InterruptSums *current_sums(void)
{
    const Cpu *cpu = ledger_this_cpu();
    InterruptKey key = { ledger_current_slot(cpu ? cpu->current : SLOT_UNKNOWN),
                         bpf_get_smp_processor_id() };
    InterruptSums *sums = map_lookup_or_add(&irq_sums, &key, &(InterruptSums){ 0 });
    if (!sums)
        __sync_fetch_and_add(&lost_interrupts, 1);
    return sums;
}

SEC("raw_tp")
int on_hard_entry(void)
{
    Nesting *nesting = nesting_if_busy();
    if (nesting)
        nesting->hard_start_ns = bpf_ktime_get_ns();
    return 0;
}

SEC("raw_tp")
int on_hard_exit(void)
{
    Nesting *nesting = nesting_if_busy();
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

SEC("raw_tp")
int on_soft_entry(void)
{
    Nesting *nesting = nesting_if_busy();
    if (nesting)
        nesting->soft_start_ns = bpf_ktime_get_ns();
    return 0;
}

SEC("raw_tp")
int on_soft_exit(void)
{
    Nesting *nesting = nesting_if_busy();
    if (!nesting || !nesting->soft_start_ns)
        return 0;
    __u64 start_ns = nesting->soft_start_ns;
    nesting->soft_start_ns = 0;
    __u64 time_ns = bpf_ktime_get_ns() - start_ns;
    InterruptSums *sums = current_sums();
    if (sums)
        sums->soft_ns += time_ns;
    return 0;
}
