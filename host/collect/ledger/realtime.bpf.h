// The throttle clocks of real-time groups and of deadline tasks. The kernel keeps none, and traces
// neither end of a spell. But a spell begins with a switch, and ends with a timer that can be read.
#pragma once

#include "host/collect/ledger/throttle.bpf.h"

enum {
    MAX_RT_PRIO = 100, // deadline tasks are below 0
    REALTIME_DEPTH = 8,
    DEADLINE_TASK = 2, // a bit of a group, beside REALTIME_GROUP
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hrtimer {
    __s64 _softexpires;
};

struct rt_bandwidth {
    __s64 rt_period;
    struct hrtimer rt_period_timer;
};

struct task_group___realtime {
    struct rt_bandwidth rt_bandwidth;
};

struct rt_rq {
    int rt_throttled;
    __u64 rt_time;
    __u64 rt_runtime;
    struct task_group___realtime *tg;
};

struct rq___realtime {
    struct rt_rq rt;
};

struct sched_rt_entity {
    struct sched_rt_entity *parent;
    struct rt_rq *rt_rq;
};

struct sched_dl_entity {
    unsigned int dl_throttled : 1;
    struct hrtimer dl_timer;
};

struct task_struct___realtime {
    struct sched_rt_entity rt;
    struct sched_dl_entity dl;
};

#pragma clang attribute pop

typedef struct {
    bool is_throttled;
    __u64 until_ns; // 0 if unknown
} Spell;

static __always_inline bool task_is_realtime(struct task_struct *task)
{
    return task->prio < MAX_RT_PRIO;
}

static __always_inline bool kernel_has_realtime_groups(void)
{
    return bpf_core_field_exists(struct sched_rt_entity, rt_rq);
}

static __always_inline bool task_is_deadline(struct task_struct *task)
{
    return task->prio < 0;
}

// Whose runtime a task spends: its own, its cgroup's on that CPU, or the CPU's.
static __always_inline __u64 realtime_group(struct task_struct *task, __u32 number)
{
    if (task_is_deadline(task))
        return (__u64)task->pid << 32 | DEADLINE_TASK | REALTIME_GROUP;
    __u64 id = kernel_has_realtime_groups() ? task->se.cfs_rq->tg->css.id : 0;
    return id << 32 | number << 2 | REALTIME_GROUP;
}

// A cheap test, which spares the real-time threads that meet no limit all the rest.
static __always_inline bool realtime_knows_throttling(struct task_struct *task, const Cpu *cpu)
{
    if (cpu->has_realtime_spells || task_is_deadline(task))
        return true;
    if (!bpf_core_field_exists(struct rt_rq, rt_throttled))
        return false;
    if (!kernel_has_realtime_groups())
        return ((struct rq___realtime *)task->se.cfs_rq->rq)->rt.rt_throttled;
    const struct sched_rt_entity *entity = &((struct task_struct___realtime *)task)->rt;
    ROLLED
    for (int i = 0; i < REALTIME_DEPTH && entity; i++, entity = entity->parent)
        if (entity->rt_rq->rt_throttled)
            return true;
    return false;
}

static __always_inline Spell read_deadline_spell(struct task_struct___realtime *task)
{
    struct sched_dl_entity *entity = (void *)task + bpf_core_field_offset(task->dl);
    return (Spell){ BPF_CORE_READ_BITFIELD_PROBED(entity, dl_throttled),
                    BPF_CORE_READ(entity, dl_timer._softexpires) };
}

// A group that overran its runtime pays that back, by one runtime in each period.
static __always_inline Spell read_group_spell(struct task_struct___realtime *task)
{
    struct sched_rt_entity *entity = (void *)task + bpf_core_field_offset(task->rt);
    struct rt_rq *queue = NULL;
    ROLLED
    for (int i = 0; i < REALTIME_DEPTH && entity && !queue; i++) {
        struct rt_rq *level = BPF_CORE_READ(entity, rt_rq);
        if (BPF_CORE_READ(level, rt_throttled))
            queue = level;
        entity = BPF_CORE_READ(entity, parent);
    }
    if (!queue)
        return (Spell){ false };
    __u64 periods = BPF_CORE_READ(queue, rt_time) / greater(BPF_CORE_READ(queue, rt_runtime), 1);
    return (Spell){ true,
                    BPF_CORE_READ(queue, tg, rt_bandwidth.rt_period_timer._softexpires) +
                        excess(periods, 1) * BPF_CORE_READ(queue, tg, rt_bandwidth.rt_period) };
}

// Without groups there is one limit for each CPU, up to Linux 6.11. Its timer is out of reach.
static __always_inline Spell read_spell(struct task_struct *task)
{
    if (BPF_CORE_READ(task, prio) < 0)
        return read_deadline_spell((void *)task);
    if (kernel_has_realtime_groups())
        return read_group_spell((void *)task);
    if (!bpf_core_field_exists(struct rt_rq, rt_throttled))
        return (Spell){ false };
    struct rq___realtime *queue = (void *)BPF_CORE_READ(task, se.cfs_rq, rq);
    return (Spell){ BPF_CORE_READ(queue, rt.rt_throttled) };
}

// Brings the clock of a task's group up to date, as the task wakes or leaves the CPU.
__noinline int watch_realtime(__u64 address, __u64 group, __u32 number, __u64 now_ns)
{
    Spell spell = read_spell((struct task_struct *)address);
    ThrottleClock *clock = bpf_map_lookup_elem(&throttle_clocks, &group);
    if (clock && clock->since_ns) {
        __u64 end_ns = spell_end_ns(clock, now_ns);
        if (spell.is_throttled && end_ns == now_ns)
            return 0;
        stop_own_clock(clock, end_ns);
    }
    clock = spell.is_throttled ? start_own_clock(group, now_ns) : NULL;
    Cpu *cpu = ledger_cpu(number);
    if (clock && cpu) {
        cpu->has_realtime_spells |= !(group & DEADLINE_TASK);
        clock->until_ns = spell.until_ns;
        *cpu_throttle_mark(cpu, group) =
            (ThrottleMark){ group, now_ns, clock->total_ns, clock->resumed_ns };
    }
    return 0;
}

// A thread of the group has got the CPU. Only another real-time thread can have kept it waiting
// since the spell ended; after any other, the timer was late.
__noinline int resume_realtime(__u64 group, bool follows_realtime, __u64 now_ns)
{
    ThrottleClock *clock = bpf_map_lookup_elem(&throttle_clocks, &group);
    if (clock && clock->since_ns)
        stop_own_clock(clock, follows_realtime ? spell_end_ns(clock, now_ns) : now_ns);
    return 0;
}
