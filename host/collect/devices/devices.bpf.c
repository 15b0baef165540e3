// Counts guests' accesses to ports, MMIO addresses and MSRs. KVM traces each while it handles the
// exit, so nothing here runs for any other exit. An exit's handling time is known only once it has
// ended, and so is taken from the ledger's sums at the vCPU's next access.

#include "host/collect/devices/shared.h"
#include "host/collect/ledger/reading.bpf.h"

enum {
    // Between two readings. A network driver that polls its statistics reads about a hundred.
    ADDRESSES_PER_VCPU = 256
};

typedef struct {
    AccessKey latest;
    AccessCounts exits_before; // what the ledger then had for that access's reason
    __u32 tid;
    __u16 reading;
    __u16 addresses; // added since that reading
} Vcpu;

__u16 reading; // user space counts them
__u64 lost_accesses;

DEFINE_MMAPABLE_ARRAY(exits, ExitCounts); // the ledger's
DEFINE_MAP(access_vcpus, ARRAY, Slot, Vcpu, 1);

// User space empties it at each reading. Only its own vCPU writes to an entry.
DEFINE_MAP(access_counts, HASH, AccessKey, AccessCounts, 1);

// The index of the ledger's entry, or one past its table. It is not static, so it is verified once.
__noinline __u32 find_exits(__u64 key, __u32 mask)
{
    ROLLED
    for (__u32 i = 0; i < EXIT_PROBES; i++) {
        __u32 index = exit_counts_index(key, i, mask);
        const ExitCounts *counts = bpf_map_lookup_elem(&exits, &index);
        if (counts && counts->key == key)
            return index;
    }
    return mask + 1;
}

static __always_inline AccessCounts finished_exits(const Cpu *cpu, const AccessKey *access)
{
    if (!access->reason)
        return (AccessCounts){ 0 };
    __u32 index = find_exits(exit_key(access->slot, access->reason), cpu->exit_mask);
    const ExitCounts *counts = bpf_map_lookup_elem(&exits, &index);
    if (!counts)
        return (AccessCounts){ 0 };
    return (AccessCounts){ counts->count, counts->times.handling_ns };
}

static __always_inline AccessCounts *find_counts(Vcpu *vcpu, AccessKey *key)
{
    AccessCounts *counts = bpf_map_lookup_elem(&access_counts, key);
    if (counts)
        return counts;
    if (vcpu->reading != reading)
        vcpu->addresses = 0;
    vcpu->reading = reading;
    if (vcpu->addresses < ADDRESSES_PER_VCPU)
        vcpu->addresses++;
    else
        key->address = OTHER_ADDRESSES;
    return map_lookup_or_add(&access_counts, key, &(AccessCounts){ 0 });
}

// As a rule, one exit of its reason has ended since. But on AMD, MMIO shares a reason with the
// faults on memory, and then gets the mean of those in between.
static __always_inline void time_latest(Vcpu *vcpu, AccessCounts exits_now)
{
    const AccessCounts *before = &vcpu->exits_before;
    AccessCounts *counts =
        exits_now.count > before->count ? find_counts(vcpu, &vcpu->latest) : NULL;
    if (counts)
        counts->handling_ns +=
            (exits_now.handling_ns - before->handling_ns) / (exits_now.count - before->count);
}

static __always_inline int count_access(AccessKind kind, __u64 address)
{
    const Cpu *cpu = ledger_this_cpu();
    Slot slot = ledger_running_slot();
    const LiveThread *live = ledger_thread(slot);
    Vcpu *vcpu = bpf_map_lookup_elem(&access_vcpus, &slot);
    if (!cpu || !live || !vcpu) {
        __sync_fetch_and_add(&lost_accesses, 1);
        return 0;
    }
    if (vcpu->tid != live->identity.tid)
        *vcpu = (Vcpu){ .tid = live->identity.tid };

    AccessKey key = { slot, kind, address, live->thread.budget.exit };
    time_latest(vcpu, finished_exits(cpu, &vcpu->latest));
    AccessCounts *counts = find_counts(vcpu, &key);
    if (counts)
        counts->count++;
    else
        __sync_fetch_and_add(&lost_accesses, 1);
    vcpu->latest = key;
    vcpu->exits_before = finished_exits(cpu, &key);
    return 0;
}

SEC("raw_tp/kvm_pio")
int BPF_PROG(on_port, __u32 is_write __attribute__((unused)), __u32 port)
{
    return count_access(ACCESS_PORT, port);
}

SEC("raw_tp/kvm_mmio")
int BPF_PROG(on_mmio, int type, int length __attribute__((unused)), __u64 address)
{
    return type == KVM_TRACE_MMIO_READ_UNSATISFIED ? 0 : count_access(ACCESS_MMIO, address);
}

// A doorbell that only signals an eventfd.
SEC("raw_tp/kvm_fast_mmio")
int BPF_PROG(on_fast_mmio, __u64 address)
{
    return count_access(ACCESS_MMIO, address);
}

SEC("raw_tp/kvm_msr")
int BPF_PROG(on_msr, __u32 is_write __attribute__((unused)), __u32 number)
{
    return count_access(ACCESS_MSR, number);
}
