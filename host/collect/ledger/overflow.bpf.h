// Keeps a tenant that makes threads without end from taking the slots that others need, and keeps
// its time its own when it is refused.
#pragma once

#include "host/collect/ledger/rings.bpf.h"

enum {
    HOLDER_DEPTH = 8,
    HELD_PER_FREE = 4,
    OVERFLOW_PROBES = 8,
};

// The ids of the topmost cgroups of containers and services. User space keeps it.
DEFINE_MAP(tenant_cgroups, HASH, __u64, bool, 8192);

const volatile __u32 slot_count;
const volatile __u32 hierarchy_id;

Holdings holdings __attribute__((aligned(64)));

static __always_inline struct cgroup *read_cgroup(struct css_set *set)
{
    if (!hierarchy_id)
        return BPF_CORE_READ(set, dfl_cgrp);
    struct cgroup_subsys_state *state =
        css_set_state(set, bpf_core_enum_value(enum cgroup_subsys_id, cpu_cgrp_id));
    return BPF_CORE_READ(state, cgroup);
}

static __always_inline __u64 read_cgroup_id(struct css_set *set)
{
    struct cgroup *cgroup = read_cgroup(set);
    return BPF_CORE_READ(cgroup, kn, id);
}

// The cgroup of a task's tenant, so that more cgroups bring it no more slots; or else its own.
__noinline __u64 find_holder(__u64 address)
{
    struct cgroup *own = read_cgroup(BPF_CORE_READ((struct task_struct *)address, cgroups));
    struct cgroup *cgroup = own;
    ROLLED
    for (int i = 0; i < HOLDER_DEPTH && cgroup; i++) {
        __u64 id = BPF_CORE_READ(cgroup, kn, id);
        if (bpf_map_lookup_elem(&tenant_cgroups, &id))
            return id;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return BPF_CORE_READ(own, kn, id);
}

// The fewer slots are free, the fewer one holder may have. So the largest is refused first, and one
// alone leaves a fifth of what it found.
static __always_inline bool may_take_slot(__u64 holder)
{
    __u64 held =
        lesser(*holdings_count(&holdings, holder, 0), *holdings_count(&holdings, holder, 1));
    return held < HELD_PER_FREE * excess(slot_count - SLOT_FIRST_THREAD, holdings.total);
}

// Counts a refusal, and returns the holder's overflow slot.
__noinline Slot refuse_slot(__u64 holder)
{
    __sync_fetch_and_add(&counters.slots_refused, 1);
    ROLLED
    for (__u32 i = 0; i < OVERFLOW_PROBES; i++) {
        Slot slot = SLOT_FIRST + (scramble(holder) + i) % OVERFLOW_SLOTS;
        LiveThread *shared = bpf_map_lookup_elem(&ledger_threads, &slot);
        if (!shared)
            continue;
        __u64 found = __sync_val_compare_and_swap(&shared->identity.cgroup_id, 0, holder);
        if (!found || found == holder)
            return slot;
    }
    return SLOT_HIDDEN;
}

// Adds a span in STATE, which has ended, to an overflow slot.
__noinline int add_overflow(Slot slot, __u32 state, __u64 span_ns)
{
    LiveThread *shared = bpf_map_lookup_elem(&ledger_threads, &slot);
    if (!shared)
        return 0;
    Schedule *totals = &shared->thread.schedule;
    if (state == THREAD_WAITING) {
        __sync_fetch_and_add(&totals->state_ns[THREAD_WAITING], span_ns);
    } else {
        __sync_fetch_and_add(&totals->state_ns[THREAD_RUNNING], span_ns);
        __sync_fetch_and_add(&totals->switches, 1);
    }
    return 0;
}

// Call it before the CPU's current slot changes, if that is no thread's.
static __always_inline void end_overflow_timeslice(const Cpu *cpu, __u64 time_ns)
{
    if (slot_is_overflow(cpu->current) && cpu->log_end)
        add_overflow(cpu->current, THREAD_RUNNING, excess(time_ns, cpu_last_switch_ns(cpu)));
}
