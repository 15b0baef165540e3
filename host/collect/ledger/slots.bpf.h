// Finds a task's slot, and gives it one if it has none. Nothing is allocated: user space made the
// arrays, and hands back the slots of threads that have gone.
#pragma once

#include "host/collect/ledger/overflow.bpf.h"
#include "host/collect/ledger/throttle.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_STACK);
    __uint(max_entries, 1);
    __type(value, Slot);
} free_slots SEC(".maps");

static __always_inline bool may_hold_quota(const Schedule *waiter, bool knows_throttling)
{
    __u64 group = waiter->throttle_group;
    return group && (knows_throttling || (kernel_throttles_tasks() && !(group & REALTIME_GROUP)));
}

// Whatever change comes after a block ends it, so a lost wake-up leaves none open.
static __always_inline void end_block(LiveThread *live, __u64 time_ns)
{
    const Schedule *schedule = &live->thread.schedule;
    __u64 kind = live->sleep.kind;
    barrier_var(kind);
    if (!kind || kind >= BLOCK_KINDS)
        return;
    live->sleep.kind = BLOCK_NONE;
    if (schedule->state != THREAD_BLOCKED)
        return;
    live->blocks.blocked_ns[kind] += excess(time_ns, schedule->since_ns);
    live->blocks.sleeps[kind]++;
    live->blocks.sleeps[BLOCK_NONE]++;
}

// The functions that are not static are so that the verifier walks them once, not once for each way
// of reaching them. It takes their pointers to be possibly NULL, and wants the struct's own name.
// Older verifiers allow a chain of calls 512 bytes of stack, with each frame rounded up to 32, so
// no chain here is more than four deep.

// KNOWS_THROTTLING says whether a wait that ends here may have held any quota.
__noinline int follow_stall(Slot slot, const struct Change *change, bool knows_throttling)
{
    LiveThread *live = ledger_thread(slot);
    if (!live || !change)
        return 0;
    Schedule *schedule = &live->thread.schedule;
    bool is_over = change->state != THREAD_WAITING;
    if (schedule->state != THREAD_WAITING ||
        (is_over && !waits_have_stall(&schedule->waits, change->time_ns)))
        return 0;
    __u64 clock = 0;
    if (may_hold_quota(schedule, knows_throttling))
        clock = throttle_clock(schedule->throttle_group, change->time_ns);
    Cpu *cpu = ledger_cpu(schedule->cpu);
    if (!cpu)
        return 0;
    Wait wait = wait_split(schedule, cpu, change->time_ns, clock);
    stall_follow(schedule, slot, cpu, &sampling, &wait, is_over);
    return 0;
}

__noinline int make_change(Slot slot, const struct Change *change, bool knows_throttling)
{
    LiveThread *live = ledger_thread(slot);
    if (!live || !change)
        return 0;
    Schedule *schedule = &live->thread.schedule;
    sequence_open(&schedule->sequence);
    end_block(live, change->time_ns);
    Cpu *cpu = schedule->state == THREAD_WAITING ? ledger_cpu(schedule->cpu) : NULL;
    if (cpu) {
        __u64 clock = 0;
        if (may_hold_quota(schedule, knows_throttling)) {
            clock = throttle_clock(schedule->throttle_group, change->time_ns);
            if (clock < schedule->throttle_start)
                count_lost_clock(schedule->throttle_group);
        }
        Wait wait = wait_settle(schedule, cpu, change->time_ns, clock);
        wait_leave(schedule, slot, cpu, &sampling, &wait, change->state != THREAD_WAITING);
    }
    schedule_change(schedule, slot, &sampling, change);
    sequence_close(&schedule->sequence);
    return 0;
}

// The two come one after the other, since one frame for both would be too large.
static __always_inline int apply_change(Slot slot, const Change *change, bool knows_throttling)
{
    follow_stall(slot, change, knows_throttling);
    return make_change(slot, change, knows_throttling);
}

// For any state but THREAD_WAITING. A caller's uses of this share their room on the stack.
static __always_inline int apply_state(Slot slot, __u64 time_ns, ThreadState state, __u32 cpu,
                                       bool knows_throttling)
{
    return apply_change(slot, &(Change){ time_ns, state, cpu }, knows_throttling);
}

// As apply_change(), on CPU. Most changes move no thread and make no sample, and those are made
// without a call: where returns are guarded against speculation, it costs as much as the work.
static __always_inline void apply_usual_change(Slot slot, LiveThread *live, const Cpu *cpu,
                                               const Change *change, bool knows_throttling)
{
    Schedule *schedule = &live->thread.schedule;
    bool is_waiting = schedule->state == THREAD_WAITING;
    if (unlikely(schedule->cpu != change->cpu ||
                 (is_waiting &&
                  (change->state != THREAD_RUNNING || may_hold_quota(schedule, knows_throttling) ||
                   wait_may_be_reported(schedule, cpu, &sampling, change->time_ns))))) {
        apply_change(slot, change, knows_throttling);
        return;
    }
    sequence_open(&schedule->sequence);
    end_block(live, change->time_ns);
    if (is_waiting)
        waits_count(&schedule->waits, slot, &sampling, change->time_ns);
    schedule_change_in_place(schedule, change);
    sequence_close(&schedule->sequence);
}

// As apply_state(), for a thread with no wait to report. That is most of a change's code, and is
// verified anew for each program that holds it.
static __always_inline void apply_plain_state(LiveThread *live, __u64 time_ns, ThreadState state)
{
    Schedule *schedule = &live->thread.schedule;
    sequence_open(&schedule->sequence);
    end_block(live, time_ns);
    schedule_change_in_place(schedule, &(Change){ time_ns, state });
    sequence_close(&schedule->sequence);
}

// Parts a slot from its task. NULL if it has none; else the caller ends the thread.
static __always_inline LiveThread *vacate_slot(Slot slot)
{
    LiveThread *live = ledger_thread(slot);
    if (!live || !live->task)
        return NULL;
    Slot *entry = tid_entry(live->identity.tid);
    if (entry)
        __sync_val_compare_and_swap(entry, slot, SLOT_UNKNOWN);
    live->task = 0;
    __sync_fetch_and_add(&counters.ended_slots, 1);
    return live;
}

static __always_inline int end_slot(Slot slot, __u64 time_ns)
{
    const LiveThread *live = vacate_slot(slot);
    return live ? apply_state(slot, time_ns, THREAD_ENDED, live->thread.schedule.cpu, true) : 0;
}

// As end_slot(), for a slot that stands for no living thread, and so has no wait to report.
static __always_inline void drop_slot(Slot slot, __u64 time_ns)
{
    LiveThread *live = vacate_slot(slot);
    if (live)
        apply_plain_state(live, time_ns, THREAD_ENDED);
}

static __always_inline Slot take_slot(void)
{
    Slot slot;
    if (bpf_map_pop_elem(&free_slots, &slot) == 0)
        return slot;
    if (counters.used_slots + SLOT_FIRST_THREAD < slot_count)
        return __sync_fetch_and_add(&counters.used_slots, 1) + SLOT_FIRST_THREAD;
    return SLOT_UNKNOWN;
}

// Gives a task a new slot, which no TID leads to yet; or else its overflow slot.
__noinline Slot begin_slot(__u64 address, const struct Change *change)
{
    struct task_struct *task = (struct task_struct *)address;
    __u64 holder = find_holder(address);
    Slot slot = may_take_slot(holder) ? take_slot() : SLOT_UNKNOWN;
    LiveThread *live = ledger_thread(slot);
    if (!live || !change)
        return refuse_slot(holder);
    holdings_add(&holdings, holder, 1);
    live->holder = holder;
    schedule_begin(&live->thread.schedule, change);
    live->task = address;
    live->css_set = (__u64)BPF_CORE_READ(task, cgroups);
    live->identity.cgroup_id = read_cgroup_id((struct css_set *)live->css_set);
    live->identity.pid = BPF_CORE_READ(task, tgid);
    live->identity.parent_pid = BPF_CORE_READ(task, real_parent, tgid);
    live->identity.process_start_ns = BPF_CORE_READ(task, group_leader, start_boottime);
    BPF_CORE_READ_INTO(&live->identity.name, task, comm);
    __u32 tid = BPF_CORE_READ(task, pid);
    barrier();
    live->identity.tid = tid;
    return slot;
}

static __always_inline void inherit(LiveThread *heir, const LiveThread *old)
{
    heir->vcpu = old->vcpu;
    heir->halted_task = old->halted_task;
    heir->queued_faults = old->queued_faults;
    heir->kvm_run = old->kvm_run;
    heir->kvm_return = old->kvm_return;
    heir->kvm_poll_ns = old->kvm_poll_ns;
    heir->identity.kvm_id = old->identity.kvm_id;
    heir->identity.is_vcpu = old->identity.is_vcpu;
}

// For a task that is new, or has changed its cgroup or its TID. OLD is the slot that it may have
// had.
__noinline Slot renew_slot(__u64 address, Slot old, __u32 cpu, __u64 time_ns)
{
    struct task_struct *task = (struct task_struct *)address;
    __u32 tid = BPF_CORE_READ(task, pid);
    Change change = { .time_ns = time_ns, .state = THREAD_BLOCKED, .cpu = cpu };
    LiveThread *before = ledger_thread(old);
    if (before && before->task != address)
        before = NULL;
    if (before) {
        struct css_set *set = BPF_CORE_READ(task, cgroups);
        before->css_set = (__u64)set;
        if (before->identity.tid == tid && before->identity.cgroup_id == read_cgroup_id(set))
            return old;
        change.state = before->thread.schedule.state;
        change.cpu = before->thread.schedule.cpu;
        change.log_end = before->thread.schedule.log_start;
        end_slot(old, time_ns);
    }

    Slot *entry = tid_entry(tid);
    if (!entry)
        return refuse_slot(find_holder(address));
    Slot slot = begin_slot(address, &change);
    LiveThread *live = ledger_thread(slot);
    if (live && before) {
        inherit(live, before);
        live->thread.budget.phase = before->thread.budget.phase;
    }
    // Whoever still has the TID ended unseen.
    end_slot(__sync_lock_test_and_set(entry, slot), time_ns);
    return slot;
}

static __always_inline bool is_up_to_date(const LiveThread *live, struct task_struct *task)
{
    return live && live->task == (__u64)task && live->css_set == (__u64)task->cgroups &&
           live->identity.tid == task->pid;
}

static __always_inline Slot peek_slot(struct task_struct *task)
{
    const Slot *entry = tid_entry(task->pid);
    return entry ? *entry : SLOT_UNKNOWN;
}

static __always_inline Slot find_slot(struct task_struct *task, __u32 cpu, __u64 time_ns)
{
    if (!task->pid)
        return SLOT_IDLE;
    Slot slot = peek_slot(task);
    if (likely(is_up_to_date(ledger_thread(slot), task)))
        return slot;
    return renew_slot(address_of(task), slot, cpu, time_ns);
}
