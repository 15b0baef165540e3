// The throttle clock of a group on a CPU (a cfs_rq): for how long it has been out of quota, whether
// by its own limit or by one above it. The quota in a wait is how far that clock moves meanwhile.
#pragma once

#include "host/collect/ledger/rings.bpf.h"

// A group is the address of a cfs_rq, or has this bit, and then realtime.bpf.h keeps its clock.
enum {
    REALTIME_GROUP = 1,
};

typedef struct ThrottleClock {
    __u64 total_ns;
    __u64 since_ns; // 0 while the group may run
    __u64 until_ns; // when a real-time group's spell is due to end, if that is known
    __u64 resumed_ns;
} ThrottleClock;

// Older kernels keep no such clock, so there the hooks below do. Those used longest ago give way.
DEFINE_MAP(throttle_clocks, LRU_HASH, __u64, ThrottleClock, 1);

const volatile bool has_throttle_hooks;
const volatile __u32 clock_count; // that the map is sure to hold

static __always_inline bool has_own_clock(__u64 group)
{
    return has_throttle_hooks || group & REALTIME_GROUP;
}

// For a clock that is missing or has gone back, which may have other reasons until the map is full.
static __always_inline void count_lost_clock(__u64 group)
{
    if (has_own_clock(group) && counters.made_clocks > clock_count)
        __sync_fetch_and_add(&counters.lost_clocks, 1);
}

static __always_inline bool kernel_keeps_throttle_clock(void)
{
    return bpf_core_field_exists(struct cfs_rq, throttled_clock_self_time);
}

// Newer kernels let each task of a throttled group run on until it leaves the kernel.
static __always_inline bool kernel_throttles_tasks(void)
{
    return bpf_core_field_exists(struct task_struct, throttled);
}

// A cheap test, which spares the threads that have no limit all the rest.
static __always_inline bool task_knows_throttling(struct task_struct *task)
{
    struct cfs_rq *group = task->se.cfs_rq;
    if (kernel_throttles_tasks())
        return task->throttled;
    if (kernel_keeps_throttle_clock())
        return group->throttled_clock_self | group->throttled_clock_self_time;
    if (!has_throttle_hooks)
        return false;
    if (bpf_core_field_exists(group->throttled_clock_pelt_time))
        return group->throttle_count || group->throttled_clock_pelt_time;
    return true;
}

static __always_inline __u64 group_on_cpu(struct task_group *group, __u32 cpu)
{
    __u64 address = 0;
    if (!kernel_throttles_tasks())
        bpf_probe_read_kernel(&address, sizeof(address), BPF_CORE_READ(group, cfs_rq) + cpu);
    return address;
}

// The clock of an idle CPU stands still, so that of this one may be nearer the truth.
static __always_inline __u64 run_queue_clock(struct rq *queue)
{
    struct task_struct *current = bpf_get_current_task_btf();
    return greater(BPF_CORE_READ(queue, clock), current->se.cfs_rq->rq->clock);
}

static __always_inline __u64 read_kernel_clock(struct cfs_rq *group)
{
    __u64 total_ns = BPF_CORE_READ(group, throttled_clock_self_time);
    __u64 since_ns = BPF_CORE_READ(group, throttled_clock_self);
    if (!since_ns)
        return total_ns;
    return total_ns + excess(run_queue_clock(BPF_CORE_READ(group, rq)), since_ns);
}

static __always_inline ThrottleClock *start_own_clock(__u64 group, __u64 time_ns)
{
    ThrottleClock *clock = bpf_map_lookup_elem(&throttle_clocks, &group);
    if (!clock) {
        __sync_fetch_and_add(&counters.made_clocks, 1);
        bpf_map_update_elem(&throttle_clocks, &group, &(ThrottleClock){ 0, time_ns }, BPF_NOEXIST);
        return bpf_map_lookup_elem(&throttle_clocks, &group);
    }
    if (!clock->since_ns)
        clock->since_ns = time_ns;
    return clock;
}

// How far the present spell has got by TIME_NS.
static __always_inline __u64 spell_end_ns(const ThrottleClock *clock, __u64 time_ns)
{
    return clock->until_ns ? lesser(clock->until_ns, time_ns) : time_ns;
}

static __always_inline void stop_own_clock(ThrottleClock *clock, __u64 time_ns)
{
    __u64 since_ns = clock->since_ns;
    clock->since_ns = 0;
    barrier();
    clock->total_ns += excess(time_ns, since_ns);
    clock->resumed_ns = time_ns;
}

static __always_inline __u64 read_own_clock(__u64 group, __u64 time_ns)
{
    const ThrottleClock *clock = bpf_map_lookup_elem(&throttle_clocks, &group);
    if (clock)
        return clock->total_ns +
               (clock->since_ns ? excess(spell_end_ns(clock, time_ns), clock->since_ns) : 0);
    // It may have been throttled since before the hooks were attached.
    if (!(group & REALTIME_GROUP) && BPF_CORE_READ((struct cfs_rq *)group, throttle_count))
        start_own_clock(group, time_ns);
    return 0;
}

__noinline __u64 throttle_clock(__u64 group, __u64 time_ns)
{
    if (has_own_clock(group))
        return read_own_clock(group, time_ns);
    return kernel_keeps_throttle_clock() ? read_kernel_clock((struct cfs_rq *)group) : 0;
}

static __always_inline __u64 hooked_group(struct task_group *group, void *run_queue)
{
    return group_on_cpu(group, BPF_CORE_READ((struct rq *)run_queue, cpu));
}

SEC("fentry/tg_throttle_down")
int BPF_PROG(on_throttle, struct task_group *group, void *run_queue)
{
    start_own_clock(hooked_group(group, run_queue), bpf_ktime_get_ns());
    return 0;
}

SEC("fentry/tg_unthrottle_up")
int BPF_PROG(on_unthrottle, struct task_group *group, void *run_queue)
{
    __u64 key = hooked_group(group, run_queue);
    ThrottleClock *clock = bpf_map_lookup_elem(&throttle_clocks, &key);
    if (!clock)
        count_lost_clock(key);
    else if (clock->since_ns && BPF_CORE_READ((struct cfs_rq *)key, throttle_count) <= 1)
        stop_own_clock(clock, bpf_ktime_get_ns());
    return 0;
}

// User space runs this for a wait that is open at a reading. The answer has 64 bits.
__u64 asked_throttle_clock;

SEC("raw_tp")
int BPF_PROG(ask_throttle_clock, __u64 group, __u64 time_ns)
{
    asked_throttle_clock = throttle_clock(group, time_ns);
    return 0;
}
