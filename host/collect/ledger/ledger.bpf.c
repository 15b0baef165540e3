// Feeds the scheduler's events to the state machine.
#include "host/collect/ledger/dirty_log.bpf.h"
#include "host/collect/ledger/realtime.bpf.h"
#include "host/collect/ledger/recovery.bpf.h"

struct task_struct___with_cpu {
    unsigned int cpu;
} __attribute__((preserve_access_index));

static __always_inline __u32 task_cpu(struct task_struct *task)
{
    if (bpf_core_field_exists(task->thread_info.cpu))
        return task->thread_info.cpu;
    return ((struct task_struct___with_cpu *)task)->cpu;
}

static __always_inline Change change_to_waiting(struct task_struct *task, __u32 number,
                                                const Cpu *cpu, __u64 time_ns)
{
    Change change = { time_ns, THREAD_WAITING, number, cpu->log_end };
    if (unlikely(task_is_realtime(task))) {
        change.throttle_group = realtime_group(task, number);
        if (realtime_knows_throttling(task, cpu)) {
            watch_realtime(address_of(task), change.throttle_group, number, time_ns);
            change.throttle_clock = throttle_clock(change.throttle_group, time_ns);
        }
    } else if (unlikely(task_knows_throttling(task))) {
        change.throttle_group = address_of(task->se.cfs_rq);
        change.throttle_clock = throttle_clock(change.throttle_group, time_ns);
    } else if (!kernel_throttles_tasks()) {
        // Its group may yet be throttled during the wait.
        change.throttle_group = (__u64)task->se.cfs_rq;
    }
    return change;
}

// The scheduler's events

static __always_inline void leave(struct task_struct *task, bool is_preempted, __u32 number,
                                  Cpu *cpu, __u64 now_ns)
{
    Slot slot = cpu->current;
    LiveThread *live = ledger_thread(slot);
    if (!live) {
        end_overflow_timeslice(cpu, now_ns);
        return;
    }
    Change change = { .time_ns = now_ns, .cpu = number };
    __u32 state = task->__state;
    if (is_preempted || state == TASK_RUNNING) {
        change = change_to_waiting(task, number, cpu, now_ns);
        if (!kernel_throttles_tasks() && unlikely(task_knows_throttling(task)) &&
            task->se.cfs_rq->throttle_count && !task_is_realtime(task))
            *cpu_throttle_mark(cpu, address_of(task->se.cfs_rq)) =
                (ThrottleMark){ change.throttle_group, now_ns };
    } else {
        change.state = sleeping_state(live);
        if (unlikely(task_is_realtime(task)) && realtime_knows_throttling(task, cpu))
            watch_realtime(address_of(task), realtime_group(task, number), number, now_ns);
    }
    apply_usual_change(slot, live, cpu, &change, false);
    if (may_matter(task, live))
        begin_sleep(slot);
    if (unlikely(state == TASK_DEAD) && !is_preempted)
        end_slot(slot, now_ns);
}

static __always_inline Slot arrive(struct task_struct *task, struct task_struct *prev, __u32 number,
                                   const Cpu *cpu, __u64 now_ns)
{
    Slot slot = find_slot(task, number, now_ns);
    LiveThread *live = ledger_thread(slot);
    if (!live) {
        if (unlikely(slot_is_overflow(slot)))
            recover_overflow_wait(slot, address_of(task), now_ns);
        return slot;
    }
    if (unlikely(live->thread.schedule.state != THREAD_WAITING))
        recover_wait(slot, number, now_ns);
    __u64 group = live->thread.schedule.throttle_group;
    bool has_spells = group & REALTIME_GROUP && (group & DEADLINE_TASK || cpu->has_realtime_spells);
    if (unlikely(has_spells))
        resume_realtime(group, task_is_realtime(prev), now_ns);
    apply_usual_change(slot, live, cpu, &(Change){ now_ns, THREAD_RUNNING, number },
                       has_spells || task_knows_throttling(task));
    return slot;
}

// The process that last changed its cgroup, and when.
__u32 moved_pid;
__u64 moved_ns;

// When a running thread, which has just been found in another cgroup, went there. A reading has
// counted the time before it, and a vCPU's budget may be further on.
static __always_inline __u64 date_move(const LiveThread *live, const Cpu *cpu, __u64 now_ns)
{
    __u64 time_ns = moved_ns;
    if (live->identity.pid != moved_pid || live->identity.is_vcpu ||
        time_ns < cpu_last_switch_ns(cpu))
        return now_ns;
    return lesser(greater(time_ns, sampling.cut_ns), now_ns);
}

// Makes sure that the CPU's current slot is that of TASK, which is running there.
static __always_inline void catch_up(struct task_struct *task, __u32 number, Cpu *cpu, __u64 now_ns)
{
    const LiveThread *live = ledger_thread(cpu->current);
    if (likely(is_up_to_date(live, task) || (cpu->current == SLOT_IDLE && !task->pid)))
        return;
    if (live && live->task == (__u64)task) {
        __u64 time_ns = date_move(live, cpu, now_ns);
        cpu_switch(cpu, time_ns, renew_slot(address_of(task), cpu->current, number, time_ns));
    } else {
        recover_cpu(number, find_slot(task, number, now_ns), now_ns);
    }
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool is_preempted, struct task_struct *prev, struct task_struct *next)
{
    __u32 number = bpf_get_smp_processor_id();
    Cpu *cpu = ledger_cpu(number);
    if (!cpu)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    catch_up(prev, number, cpu, now_ns);
    leave(prev, is_preempted, number, cpu, now_ns);
    cpu_switch(cpu, now_ns, arrive(next, prev, number, cpu, now_ns));
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
    __u32 number = task_cpu(task);
    const Cpu *cpu = ledger_cpu(number);
    if (!cpu)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    Slot slot = peek_slot(task);
    LiveThread *live = ledger_thread(slot);
    if (unlikely(live && live->task == (__u64)task &&
                 !schedule_is_asleep(&live->thread.schedule))) {
        // Most often it was only about to sleep.
        if (cpu->gaps)
            recover_sleep(slot, now_ns);
        if (live->task && !schedule_is_asleep(&live->thread.schedule))
            return 0;
    }
    if (live && unlikely(is_sleep_sampled(live, now_ns)) && live->task == (__u64)task) {
        find_wchan(live, task);
        emit_sleep(slot, now_ns);
    }
    if (unlikely(!is_up_to_date(live, task))) {
        slot = renew_slot(address_of(task), slot, number, now_ns);
        live = ledger_thread(slot);
    }
    Change change = change_to_waiting(task, number, cpu, now_ns);
    if (live)
        apply_usual_change(slot, live, cpu, &change, false);
    return 0;
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_wakeup_new, struct task_struct *task)
{
    __u32 number = task_cpu(task);
    const Cpu *cpu = ledger_cpu(number);
    Slot *entry = tid_entry(task->pid);
    if (!cpu || !entry)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    Change change = change_to_waiting(task, number, cpu, now_ns);
    Slot slot = begin_slot(address_of(task), &change);
    // The TID may still lead to a thread that ended unseen, or to the slot that seed() gave this.
    drop_slot(__sync_lock_test_and_set(entry, slot), now_ns);
    return 0;
}

// A sleeper's migration is seen when it wakes. A waiter's settles the CPU that it leaves.
SEC("tp_btf/sched_migrate_task")
int BPF_PROG(on_migrate, struct task_struct *task, int number)
{
    Slot slot = peek_slot(task);
    const LiveThread *live = ledger_thread(slot);
    const Cpu *cpu = ledger_cpu(number);
    if (!cpu || !live || live->task != (__u64)task ||
        live->thread.schedule.state != THREAD_WAITING || live->thread.schedule.cpu == number)
        return 0;
    Change change = { bpf_ktime_get_ns(), THREAD_WAITING, number, cpu->log_end };
    if (task_is_realtime(task))
        change.throttle_group = realtime_group(task, number);
    else if (!kernel_throttles_tasks())
        change.throttle_group = group_on_cpu(task->se.cfs_rq->tg, number);
    else if (task->throttled)
        change.throttle_group = live->thread.schedule.throttle_group;
    if (change.throttle_group)
        change.throttle_clock = throttle_clock(change.throttle_group, change.time_ns);
    return apply_change(slot, &change, true);
}

// User space runs this at a reading. Core scheduling is on for all CPUs or for none.
SEC("raw_tp")
int BPF_PROG(has_core_scheduling)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    return bpf_core_field_exists(struct rq, core_enabled) &&
           BPF_CORE_READ(task, se.cfs_rq, rq, core_enabled);
}

// Names and cgroups

SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *name)
{
    LiveThread *live = ledger_thread(peek_slot(task));
    if (live && live->task == (__u64)task)
        bpf_probe_read_kernel_str(live->identity.name, sizeof(live->identity.name), name);
    return 0;
}

// A thread that is moved may run for long before its next switch, and only its own CPU can give it
// a new slot. So user space gets an event, and runs this again there, with no task. Interrupts are
// off.
SEC("raw_tp/cgroup_attach_task")
int BPF_PROG(on_cgroup_attach, struct cgroup *cgroup, __attribute__((unused)) const char *path,
             struct task_struct *moved)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 number = bpf_get_smp_processor_id();
    Cpu *cpu = ledger_cpu(number);
    if (cpu)
        catch_up(task, number, cpu, bpf_ktime_get_ns());
    if (!moved || BPF_CORE_READ(cgroup, root, hierarchy_id) != hierarchy_id)
        return 0;
    moved_ns = bpf_ktime_get_ns();
    moved_pid = BPF_CORE_READ(moved, tgid);
    emit_event(&(LedgerEvent){ .kind = EVENT_MOVED, .pid = moved_pid }, sizeof(LedgerEvent));
    return 0;
}

SEC("tp_btf/cgroup_mkdir")
int BPF_PROG(on_cgroup_mkdir, struct cgroup *cgroup, const char *path)
{
    if (cgroup->root->hierarchy_id != hierarchy_id)
        return 0;
    CgroupEvent *item = bpf_ringbuf_reserve(&events, sizeof(*item), 0);
    if (!item) {
        __sync_fetch_and_add(&counters.lost_events, 1);
        return 0;
    }
    item->event = (LedgerEvent){ .kind = EVENT_CGROUP_MADE, .cgroup_id = cgroup->kn->id };
    bpf_probe_read_kernel_str(item->path, sizeof(item->path), path);
    bpf_ringbuf_submit(item, 0);
    return 0;
}

SEC("tp_btf/cgroup_rmdir")
int BPF_PROG(on_cgroup_rmdir, struct cgroup *cgroup)
{
    if (cgroup->root->hierarchy_id == hierarchy_id)
        emit_event(&(LedgerEvent){ .kind = EVENT_CGROUP_REMOVED, .cgroup_id = cgroup->kn->id },
                   sizeof(LedgerEvent));
    return 0;
}

// Gives a slot to each thread that has had no event since the hooks were attached. If one comes
// meanwhile, the hook's slot wins. It runs again if KVM is loaded later, for the vCPUs.
SEC("iter/task")
int seed(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || task->__state == TASK_DEAD)
        return 0;
    __u32 number = task_cpu(task);
    Cpu *cpu = ledger_cpu(number);
    Slot *entry = tid_entry(task->pid);
    if (!cpu || !entry)
        return 0;

    __u64 now_ns = bpf_ktime_get_ns();
    static LiveThread found; // too large for the stack
    found = (LiveThread){};
    seed_vcpu(&found, task);
    if (*entry == SLOT_UNKNOWN) {
        Change change = { now_ns, sleeping_state(&found), number };
        if (task->on_cpu)
            change.state = THREAD_RUNNING;
        else if (task->__state == TASK_RUNNING)
            change = change_to_waiting(task, number, cpu, now_ns);
        Slot slot = begin_slot(address_of(task), &change);
        if (change.state == THREAD_BLOCKED)
            seed_sleep(slot, task, &found);
        if (__sync_val_compare_and_swap(entry, SLOT_UNKNOWN, slot) || task->__state == TASK_DEAD)
            drop_slot(slot, now_ns);
        else if (change.state == THREAD_RUNNING)
            __sync_val_compare_and_swap(&cpu->current, SLOT_UNKNOWN, slot);
    }
    LiveThread *live = ledger_thread(*entry);
    if (!live || live->vcpu || !found.vcpu)
        return 0;
    inherit(live, &found);
    if (!live->thread.budget.sequence)
        thread_set_phase(&live->thread, now_ns, found.thread.budget.phase);
    if (live->thread.schedule.state == THREAD_BLOCKED && sleeping_state(live) == THREAD_HALTED)
        apply_plain_state(live, now_ns, THREAD_HALTED);
    return 0;
}
