// Recovers from lost events: some kernels pass none on for certain tasks, which
// leaves holes in the timelines of those that ran next to them. The scheduler's own time stamps
// tell what happened to those.
#pragma once

#include "host/collect/ledger/blocks.bpf.h"

// Turns a stamp of the task's run queue into our time.
static __always_inline __u64 time_of_stamp(struct task_struct *task, __u64 stamp, __u64 now_ns)
{
    __u64 clock = run_queue_clock(BPF_CORE_READ(task, se.cfs_rq, rq));
    return stamp ? excess(now_ns, excess(clock, stamp)) : now_ns;
}

__noinline __u64 arrival_time(__u64 address, __u64 now_ns)
{
    struct task_struct *task = (struct task_struct *)address;
    return time_of_stamp(task, BPF_CORE_READ(task, sched_info.last_arrival), now_ns);
}

__noinline __u64 departure_time(__u64 address, __u64 now_ns)
{
    struct task_struct *task = (struct task_struct *)address;
    struct rq *queue = BPF_CORE_READ(task, se.cfs_rq, rq);
    __u64 lag = BPF_CORE_READ(queue, clock) - BPF_CORE_READ(queue, clock_task);
    return time_of_stamp(task, BPF_CORE_READ(task, se.exec_start) + lag, now_ns);
}

// For a thread that is no longer on the CPU where it was last seen. Returns when it left.
static __always_inline __u64 recover_departure(Slot slot, const LiveThread *live, __u64 now_ns)
{
    const Schedule *schedule = &live->thread.schedule;
    struct task_struct *task = (struct task_struct *)live->task;
    __u64 left_ns = greater(departure_time(live->task, now_ns), schedule->since_ns);
    if (BPF_CORE_READ(task, __state) == TASK_DEAD || BPF_CORE_READ(task, pid) != live->identity.tid)
        end_slot(slot, left_ns);
    else
        apply_state(slot, left_ns, sleeping_state(live), schedule->cpu, false);
    return left_ns;
}

// For a thread that seems awake, but may have gone to sleep unseen, even after a whole unseen
// timeslice.
__noinline int recover_sleep(Slot slot, __u64 now_ns)
{
    LiveThread *live = ledger_thread(slot);
    if (!live)
        return 0;
    const volatile Schedule *schedule = &live->thread.schedule;
    struct task_struct *task = (struct task_struct *)live->task;
    __u32 sequence = schedule->sequence;
    __u64 arrived_ns = arrival_time(live->task, now_ns);
    if (!task || BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) || sequence != schedule->sequence)
        return 0;
    if (schedule->state == THREAD_WAITING && arrived_ns > schedule->since_ns)
        apply_state(slot, arrived_ns, THREAD_RUNNING, schedule->cpu, true);
    if (schedule->state == THREAD_RUNNING)
        recover_departure(slot, live, now_ns);
    return 0;
}

// User space runs this at a reading, on kernels that have shown gaps.
SEC("raw_tp")
int BPF_PROG(check_awake, Slot slot)
{
    const LiveThread *live = ledger_thread(slot);
    struct task_struct *task = live ? (struct task_struct *)live->task : NULL;
    if (task && BPF_CORE_READ(task, __state) != TASK_RUNNING)
        recover_sleep(slot, bpf_ktime_get_ns());
    return 0;
}

static __always_inline __u64 queued_time(struct task_struct *task, __u64 now_ns)
{
    return time_of_stamp(task, BPF_CORE_READ(task, sched_info.last_queued), now_ns);
}

// For a thread that comes on a CPU with no slot of its own, in which its wait could have been kept.
__noinline int recover_overflow_wait(Slot slot, __u64 address, __u64 now_ns)
{
    __u64 queued_ns = queued_time((struct task_struct *)address, now_ns);
    return add_overflow(slot, THREAD_WAITING, now_ns - queued_ns);
}

// For a thread that comes on a CPU without having been seen to wait for it.
__noinline int recover_wait(Slot slot, __u32 number, __u64 now_ns)
{
    const LiveThread *live = ledger_thread(slot);
    const Cpu *cpu = ledger_cpu(number);
    if (!live || !cpu)
        return 0;
    struct task_struct *task = (struct task_struct *)live->task;
    if (live->thread.schedule.state == THREAD_RUNNING)
        recover_departure(slot, live, now_ns);
    __u64 queued_ns = queued_time(task, now_ns);
    if (is_sleep_sampled(live, queued_ns))
        emit_sleep(slot, queued_ns);
    Change change = { queued_ns, THREAD_WAITING, number, excess(cpu->log_end, LOG_LENGTH / 2) };
    return apply_change(slot, &change, false);
}

// For a CPU on which the thread in SLOT runs, though it was not the last to be seen coming on it.
__noinline int recover_cpu(__u32 number, Slot slot, __u64 now_ns)
{
    Cpu *cpu = ledger_cpu(number);
    if (!cpu || cpu->current == slot)
        return 0;
    // A thread that was refused a slot may have got one in the course of its timeslice.
    Slot seen = cpu->current;
    const LiveThread *found = slot_is_overflow(seen) ? NULL : ledger_thread(slot);
    __u64 arrived_ns = found ? arrival_time(found->task, now_ns) : now_ns;
    arrived_ns = greater(arrived_ns, cpu_last_switch_ns(cpu));
    end_overflow_timeslice(cpu, arrived_ns);

    const LiveThread *live = ledger_thread(seen);
    if (live && live->thread.schedule.state == THREAD_RUNNING &&
        live->thread.schedule.cpu == number) {
        __u64 left_ns = lesser(recover_departure(seen, live, now_ns), arrived_ns);
        cpu_switch(cpu, left_ns, slot == SLOT_IDLE ? SLOT_IDLE : SLOT_HIDDEN);
    }
    if (live || seen == SLOT_IDLE)
        cpu->gaps++;
    if (cpu->log_end)
        cpu_switch(cpu, arrived_ns, slot);
    cpu->current = slot;
    return apply_state(slot, arrived_ns, THREAD_RUNNING, number, true);
}
