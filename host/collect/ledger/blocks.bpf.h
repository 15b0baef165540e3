// Follows the sleeps that are blocks: their kind as they begin, and where they slept as they end.
// An idle sleep costs only a look at a few flags.
#pragma once

#include "host/collect/ledger/block_kinds.bpf.h"
#include "host/collect/ledger/sleep_sample.h"

struct bpf_iter__task {
    struct task_struct *task;
} __attribute__((preserve_access_index));

// Who stops and freezes

enum {
    SIGSTOP = 19,
    STOPPERS = 256,
    LONGEST_STOPPING_NS = 1000000000, // from the order until a thread obeys it
};

// Who last told a process to stop, or a cgroup to freeze.
typedef struct Stopper {
    __u64 target; // the PID, or the address of the cgroup
    __u64 time_ns;
    ThreadRef thread;
} Stopper;

static Stopper stoppers[STOPPERS];

static __always_inline Stopper *stopper_of(__u64 target)
{
    return &stoppers[scramble(target) % STOPPERS];
}

static __always_inline int note_stopper(__u64 target)
{
    *stopper_of(target) =
        (Stopper){ target, bpf_ktime_get_ns(), find_thread(bpf_get_current_pid_tgid()) };
    return 0;
}

SEC("tp_btf/signal_generate")
int BPF_PROG(on_signal, int number, __attribute__((unused)) void *info, struct task_struct *task)
{
    return number == SIGSTOP ? note_stopper(task->tgid) : 0;
}

// It comes for each cgroup below the one that was frozen, too. cgroup v1 has no such event.
SEC("raw_tp/cgroup_freeze")
int BPF_PROG(on_freeze, __u64 cgroup)
{
    return note_stopper(cgroup);
}

static __always_inline ThreadRef find_stopper(struct task_struct *task, __u64 now_ns)
{
    __u32 state = BPF_CORE_READ(task, __state);
    if (state & TASK_TRACED)
        return find_thread(BPF_CORE_READ((struct task_struct___sleep *)task, parent, pid));
    __u64 target = state & TASK_STOPPED ? BPF_CORE_READ(task, tgid)
                                        : (__u64)BPF_CORE_READ(task, cgroups, dfl_cgrp);
    const Stopper *stopper = stopper_of(target);
    if (stopper->target == target && now_ns < stopper->time_ns + LONGEST_STOPPING_NS)
        return stopper->thread;
    return (ThreadRef){ 0 };
}

// The start of a sleep

// Whether a task that has just left its CPU began a sleep that is worth a closer look.
static __always_inline bool may_matter(struct task_struct *task, const LiveThread *live)
{
    const Thread *thread = &live->thread;
    if (!schedule_is_asleep(&thread->schedule))
        return false;
    if (live->vcpu &&
        (thread->schedule.state == THREAD_BLOCKED || thread->budget.phase == PHASE_VMM))
        return true;
    __u32 state = task->__state;
    return (state & (TASK_UNINTERRUPTIBLE | TASK_STOPPED | TASK_TRACED | TASK_FROZEN) &&
            !(state & TASK_NOLOAD)) ||
           live->sleep.held_lock ||
           ((struct task_struct___sleep *)task)->jobctl & JOBCTL_TRAP_FREEZE;
}

// For the current task, whose memory can be read.
__noinline int begin_sleep(Slot slot)
{
    LiveThread *live = ledger_thread(slot);
    if (!live)
        return 0;
    Schedule *schedule = &live->thread.schedule;
    Sleep *sleep = &live->sleep;
    struct task_struct *task = (struct task_struct *)live->task;
    if (sleep->held_lock && !still_holds(task, sleep->held_lock))
        sleep->held_lock = 0;
    Sleeper sleeper = read_sleeper(bpf_get_current_task_btf());
    BlockKind kind = classify_sleep(slot, &sleeper);
    if (kind == BLOCK_PAUSED)
        sleep->culprit = find_stopper(task, schedule->since_ns);
    // In some C libraries a condition looks like a mutex, but it has no owner.
    if (kind == BLOCK_VMM_LOCK && !name_holder(slot, read_owner(sleep->awaited_lock)) &&
        schedule->state == THREAD_HALTED)
        return 0;
    if (kind)
        schedule->state = THREAD_BLOCKED;
    sleep->kind = kind;
    return 0;
}

// For a thread that was asleep before the hooks came. VCPU is what seed_vcpu() found of it.
static __always_inline void seed_sleep(Slot slot, struct task_struct *task, const LiveThread *vcpu)
{
    LiveThread *live = ledger_thread(slot);
    if (!live)
        return;
    inherit(live, vcpu);
    live->thread.budget.phase = vcpu->thread.budget.phase;
    Sleeper sleeper = read_sleeper(task);
    live->sleep.kind = classify_sleep(slot, &sleeper);
}

// Its course and its end

// The kernel leaves the scheduler's functions out of another task's stack, and stops walking once
// it has what was asked for.
static __always_inline void find_wchan(LiveThread *live, struct task_struct *task)
{
    __u64 since_ns = live->thread.schedule.since_ns;
    if (live->sleep.wchan_ns == since_ns || task->on_cpu)
        return;
    __u64 wchan = 0;
    bpf_get_task_stack(task, &wchan, sizeof(wchan), 0);
    live->sleep.wchan = wchan;
    barrier();
    live->sleep.wchan_ns = since_ns;
}

__noinline int emit_sleep(Slot slot, __u64 end_ns)
{
    const LiveThread *live = ledger_thread(slot);
    if (!live)
        return 0;
    SleepSample sample = { SAMPLE_SLEEP, false,      slot, live->thread.schedule.since_ns,
                           end_ns,       live->sleep };
    // Only glibc's mutex names its owner. The thread that releases another kind wakes the waiter.
    __u64 waker = bpf_get_current_pid_tgid();
    if (sample.sleep.kind == BLOCK_VMM_LOCK && !sample.sleep.culprit.tid &&
        waker >> 32 == live->identity.pid)
        sample.sleep.culprit = find_thread(waker);
    emit_sample(&sample, sizeof(sample), true);
    return 0;
}

// For a sleep that ends.
static __always_inline bool is_sleep_sampled(const LiveThread *live, __u64 end_ns)
{
    return sleep_matters(&live->sleep) && (scramble(end_ns) & (sleep_period_ns(&live->sleep) - 1)) <
                                              excess(end_ns, live->thread.schedule.since_ns);
}

// User space runs this at a reading that finds a long sleep for the first time.
SEC("iter/task")
int find_wchans(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    LiveThread *live = task ? ledger_thread(peek_slot(task)) : NULL;
    if (live && sleep_matters(&live->sleep) && schedule_is_asleep(&live->thread.schedule) &&
        task->__state != TASK_RUNNING)
        find_wchan(live, task);
    return 0;
}
