#include "host/ledger/replay.h"

#include "host/ledger/exit_names.h"
#include "host/ledger/machine.h"
#include "host/ledger/replay_state.h"

static const Owner host_owner = { HOST_TENANT, TENANT_HOST, ROLE_TASK };

static Owner find_owner(void *data, Slot slot)
{
    const Task *task = task_at(data, slot);
    return task ? task->owner : host_owner;
}

// A reason's name is interned, so its quark serves as its code.
static const char *reason_name(ExitReason reason)
{
    return g_quark_to_string((GQuark)reason);
}

static NameId find_exit_name(void *data, ExitReason reason)
{
    const Replay *replay = data;
    return writer_name(replay->writer, reason_name(reason));
}

static NameId find_thread_name(void *data, Slot slot)
{
    const Replay *replay = data;
    const Task *task = task_at(replay, slot);
    return task && *task->name ? writer_epoch_name(replay->writer, task->name) : 0;
}

static void task_free(void *data)
{
    Task *task = data;
    if (!task)
        return;
    g_clear_pointer(&task->exits, g_array_unref);
    g_clear_pointer(&task->samples, g_array_unref);
    g_free(task);
}

Replay *replay_new(Writer *writer)
{
    Replay *replay = g_new0(Replay, 1);
    replay->writer = writer;
    DeltaCallbacks callbacks = {
        .owner = find_owner,
        .exit_name = find_exit_name,
        .thread_name = find_thread_name,
        .stalls = replay_stall_callbacks,
        .data = replay,
    };
    replay->deltas = deltas_new(writer, &callbacks);
    replay->blocks = g_array_new(false, false, sizeof(TracedBlock));
    replay->tasks = g_ptr_array_new_with_free_func(task_free);
    g_ptr_array_set_size(replay->tasks, SLOT_FIRST);
    replay->free_slots = g_array_new(false, false, sizeof(Slot));
    replay->by_tid = g_hash_table_new(NULL, NULL);
    return replay;
}

void replay_free(Replay *replay)
{
    deltas_free(replay->deltas);
    g_clear_pointer(&replay->slices, slices_free);
    g_ptr_array_unref(replay->tasks);
    g_array_unref(replay->free_slots);
    g_array_unref(replay->blocks);
    g_hash_table_unref(replay->by_tid);
    for (int i = 0; i < REPLAY_MAX_CPUS; i++)
        g_free(replay->cpus[i]);
    g_free(replay);
}

void replay_keep_slices(Replay *replay)
{
    replay->slices = slices_new(replay->writer, deltas_callbacks(replay->deltas));
}

static Slot take_slot(Replay *replay)
{
    GArray *free_slots = replay->free_slots;
    if (!free_slots->len) {
        g_ptr_array_add(replay->tasks, NULL);
        return replay->tasks->len - 1;
    }
    Slot slot = g_array_index(free_slots, Slot, free_slots->len - 1);
    g_array_set_size(free_slots, free_slots->len - 1);
    return slot;
}

// NULL for the idle task.
static Task *find_task(Replay *replay, pid_t tid)
{
    if (tid <= 0)
        return NULL;
    Task *task = peek_task(replay, tid);
    if (task)
        return task;
    task = g_new(Task, 1);
    *task = (Task){ .slot = take_slot(replay), .tid = tid, .owner = host_owner };
    replay->tasks->pdata[task->slot] = task;
    g_hash_table_insert(replay->by_tid, GINT_TO_POINTER(tid), task);
    return task;
}

void replay_set_owner(Replay *replay, pid_t tid, const Owner *owner)
{
    Task *task = find_task(replay, tid);
    if (task)
        task->owner = *owner;
}

void replay_set_names(Replay *replay, pid_t tid, const char *thread, const char *process)
{
    Task *task = peek_task(replay, tid);
    if (!task)
        return;
    g_strlcpy(task->name, thread, sizeof(task->name));
    g_strlcpy(task->process, process, sizeof(task->process));
}

void replay_hide(Replay *replay, pid_t tid)
{
    Task *task = find_task(replay, tid);
    if (task)
        task->is_hidden = true;
}

// Moves the clock on, but never back. Returns false for a CPU that is out of range.
static bool begin_event(Replay *replay, int64_t time_ns, int cpu)
{
    if (cpu < 0 || cpu >= REPLAY_MAX_CPUS)
        return false;
    if (!replay->cpus[cpu])
        replay->cpus[cpu] = g_new0(Cpu, 1);
    replay->now_ns = greater(replay->now_ns, MAX(time_ns, 0));
    return true;
}

// Keeps what this interval has of the thread's present state, or else of an EXIT.
static void end_slice(Replay *replay, const Task *task, ExitReason exit, uint64_t end_ns)
{
    const Schedule *schedule = &task->thread.schedule;
    if (!replay->slices || schedule->state == THREAD_ENDED)
        return;
    uint64_t start_ns = greater(exit ? task->exited_ns : schedule->since_ns, replay->flushed_ns);
    slices_add(replay->slices,
               &(Slice){ start_ns, end_ns, task->slot, schedule->cpu, schedule->state, exit });
}

static void end_exit_slice(Replay *replay, const Task *task, uint64_t end_ns)
{
    if (task->thread.budget.exit)
        end_slice(replay, task, task->thread.budget.exit, end_ns);
}

// The state that the thread leaves is known to have lasted only until SURE_NS.
static void change_state_after(Replay *replay, Task *task, ThreadState state, unsigned cpu,
                               uint64_t sure_ns)
{
    Schedule *schedule = &task->thread.schedule;
    SamplingSettings *sampling = deltas_sampling(replay->deltas);
    Change change = { replay->now_ns, state, cpu, replay->cpus[cpu]->log_end };
    end_slice(replay, task, 0, replay->now_ns);
    if (state == THREAD_ENDED)
        end_exit_slice(replay, task, replay->now_ns);
    sequence_open(&schedule->sequence);
    if (schedule->state == THREAD_WAITING) {
        Cpu *waited_on = replay->cpus[schedule->cpu];
        Wait wait = wait_settle(schedule, waited_on, sure_ns, 0);
        stall_follow(schedule, task->slot, waited_on, sampling, &wait, state != THREAD_WAITING);
        wait_leave(schedule, task->slot, waited_on, sampling, &wait, state != THREAD_WAITING);
    }
    schedule_change(schedule, task->slot, sampling, &change);
    sequence_close(&schedule->sequence);
    replay_end_block(replay, task, sure_ns);
}

static void change_state(Replay *replay, Task *task, ThreadState state, unsigned cpu)
{
    Schedule *schedule = &task->thread.schedule;
    if (task->has_begun) {
        change_state_after(replay, task, state, cpu, replay->now_ns);
        return;
    }
    schedule_begin(schedule, &(Change){ replay->now_ns, state, cpu, replay->cpus[cpu]->log_end });
    task->has_begun = true;
}

static ThreadState sleeping_state(const Task *task)
{
    const Budget *budget = &task->thread.budget;
    bool is_halted =
        budget->exit && budget->phase != PHASE_VMM && exit_name_is_halt(reason_name(budget->exit));
    return is_halted ? THREAD_HALTED : THREAD_BLOCKED;
}

static uint64_t busy_until_now_ns(const Replay *replay, const Cpu *cpu)
{
    uint64_t since_ns = greater(cpu_last_switch_ns(cpu), replay->flushed_ns);
    return cpu->log_end && cpu->current >= SLOT_FIRST ? excess(replay->now_ns, since_ns) : 0;
}

static void hand_over(Replay *replay, int number, Slot next)
{
    replay->busy_ns[number] += busy_until_now_ns(replay, replay->cpus[number]);
    cpu_switch(replay->cpus[number], replay->now_ns, next);
}

// Gaps

// The thread is taken to sleep from SURE_NS on, when it was last known to be as it is. The clock
// goes back for a moment, though never past anything that has been recorded.
static void lose_task(Replay *replay, Task *task, uint64_t sure_ns)
{
    const Schedule *schedule = &task->thread.schedule;
    uint64_t now_ns = replay->now_ns;
    sure_ns = greater(sure_ns, schedule->since_ns);
    replay->now_ns = greater(sure_ns, replay->flushed_ns);
    if (schedule->state == THREAD_RUNNING)
        hand_over(replay, schedule->cpu, SLOT_UNKNOWN);
    change_state_after(replay, task, sleeping_state(task), schedule->cpu, sure_ns);
    replay->now_ns = now_ns;
}

// Whoever was last seen on the CPU has left it since.
static void begin_gap(Replay *replay, int number)
{
    Cpu *cpu = replay->cpus[number];
    Task *seen = task_at(replay, cpu->current);
    cpu->gaps += cpu->current != SLOT_UNKNOWN;
    if (seen) {
        seen->is_hidden = !seen->is_traced;
        lose_task(replay, seen, replay->seen_ns[number]);
    } else if (cpu->current == SLOT_IDLE) {
        cpu_switch(cpu, greater(replay->seen_ns[number], replay->flushed_ns), SLOT_UNKNOWN);
    }
}

// A thread that has never made an event may be a hidden one, and have run in a gap. That it seems
// to have stalled then proves nothing.
static void doubt_stall(Replay *replay, Task *task)
{
    const Schedule *schedule = &task->thread.schedule;
    if (task->is_traced || schedule->state != THREAD_WAITING ||
        !waits_have_stall(&schedule->waits, replay->now_ns))
        return;
    const Cpu *cpu = replay->cpus[schedule->cpu];
    if (replay->gap_ns[schedule->cpu] > schedule->since_ns ||
        (cpu->current == SLOT_UNKNOWN && cpu->log_end))
        lose_task(replay, task, 0);
}

// Switches

static void put_on_cpu(Replay *replay, Task *task, int number)
{
    if (task) {
        const Schedule *schedule = &task->thread.schedule;
        if (task->has_begun && schedule->state == THREAD_RUNNING)
            begin_gap(replay, schedule->cpu);
        doubt_stall(replay, task);
        change_state(replay, task, THREAD_RUNNING, number);
        task->arrived_ns = replay->now_ns;
    }
    hand_over(replay, number, task ? task->slot : SLOT_IDLE);
    if (task && task->is_hidden)
        begin_gap(replay, number);
}

// Makes a thread the one on a CPU. If another was, the switches in between went unseen.
static Task *catch_up(Replay *replay, int number, pid_t tid)
{
    Cpu *cpu = replay->cpus[number];
    Task *task = task_at(replay, cpu->current);
    bool is_there = task ? task->tid == tid : cpu->current == SLOT_IDLE && tid <= 0;
    if (!is_there)
        task = find_task(replay, tid);
    if (task) {
        task->is_traced = true;
        task->is_hidden = false;
    }
    if (!is_there && !cpu->log_end) {
        cpu->current = task ? task->slot : SLOT_IDLE;
    } else if (!is_there) {
        begin_gap(replay, number);
        replay->gap_ns[number] = replay->now_ns;
        if (task && task->has_begun && task->thread.schedule.state != THREAD_RUNNING)
            lose_task(replay, task, replay->seen_ns[number]);
    }
    if (!is_there)
        put_on_cpu(replay, task, number);
    replay->seen_ns[number] = replay->now_ns;
    return task;
}

// sched_switch is traced before the switch is made, so the old thread's events go on for a moment.
void replay_running(Replay *replay, int64_t time_ns, int cpu, pid_t tid)
{
    if (!begin_event(replay, time_ns, cpu) || tid < 0)
        return;
    const Departure *last = &replay->departures[cpu];
    if (tid != last->prev || replay->now_ns >= last->tail_end_ns)
        catch_up(replay, cpu, tid);
}

void replay_sample(Replay *replay, int64_t time_ns, int cpu, pid_t tid, const SampleRow *sample)
{
    Task *task =
        begin_event(replay, time_ns, cpu) ? task_at(replay, replay->cpus[cpu]->current) : NULL;
    if (!task || task->tid != tid)
        return;
    replay->seen_ns[cpu] = replay->now_ns;
    if (!task->samples)
        task->samples = g_array_new(false, false, sizeof(TaskSample));
    g_array_append_vals(task->samples,
                        &(TaskSample){ replay->now_ns, sample->process, sample->stack }, 1);
}

static void leave_cpu(Replay *replay, Task *task, Leave how, int cpu)
{
    ThreadState state = how == LEAVE_RUNNABLE ? THREAD_WAITING
                        : how == LEAVE_DEAD   ? THREAD_ENDED
                        : how == LEAVE_ASLEEP ? sleeping_state(task)
                                              : THREAD_BLOCKED;
    change_state(replay, task, state, cpu);
    task->left_ns = replay->now_ns;
    replay_begin_block(replay, task, how);
    if (how == LEAVE_DEAD)
        g_hash_table_remove(replay->by_tid, GINT_TO_POINTER(task->tid));
}

// Every wait of an interval is blamed, until it has had so many that a sample of the short ones
// will do.
static void pace_blame(Replay *replay, uint64_t switches)
{
    enum {
        MANY_SWITCHES = 4096,
        SAMPLING_PERIOD_NS = 1 << 18
    };
    replay->switches = switches;
    deltas_sampling(replay->deltas)->period_ns = switches < MANY_SWITCHES ? 1 : SAMPLING_PERIOD_NS;
}

void replay_switch(Replay *replay, int64_t time_ns, int cpu, pid_t prev, Leave how, pid_t next)
{
    enum {
        TAIL_NS = 2000000
    };
    if (!begin_event(replay, time_ns, cpu))
        return;
    replay->departures[cpu] = (Departure){ prev, replay->now_ns + TAIL_NS };
    pace_blame(replay, replay->switches + 1);
    Task *task = catch_up(replay, cpu, prev);
    if (task)
        leave_cpu(replay, task, how, cpu);
    put_on_cpu(replay, find_task(replay, next), cpu);
}

void replay_wakeup(Replay *replay, int64_t time_ns, int target_cpu, pid_t tid)
{
    Task *task = begin_event(replay, time_ns, target_cpu) ? find_task(replay, tid) : NULL;
    if (task)
        doubt_stall(replay, task);
    if (task && schedule_is_asleep(&task->thread.schedule))
        change_state(replay, task, THREAD_WAITING, target_cpu);
}

void replay_migrate(Replay *replay, int64_t time_ns, int target_cpu, pid_t tid)
{
    Task *task = begin_event(replay, time_ns, target_cpu) ? find_task(replay, tid) : NULL;
    if (task)
        doubt_stall(replay, task);
    if (task && task->thread.schedule.state == THREAD_WAITING)
        change_state(replay, task, THREAD_WAITING, target_cpu);
}

// KVM's events

static Task *begin_kvm_event(Replay *replay, int64_t time_ns, int cpu, pid_t tid)
{
    return begin_event(replay, time_ns, cpu) ? catch_up(replay, cpu, tid) : NULL;
}

static ExitCounts *find_exit_counts(Task *task)
{
    if (!task->thread.budget.exit)
        return NULL;
    if (!task->exits)
        task->exits = g_array_new(false, false, sizeof(ExitAccount));
    uint64_t key = exit_key(task->slot, task->thread.budget.exit);
    unsigned i = 0;
    while (i < task->exits->len && g_array_index(task->exits, ExitAccount, i).counts.key != key)
        i++;
    if (i == task->exits->len)
        g_array_append_vals(task->exits, &(ExitAccount){ .counts.key = key }, 1);
    return &g_array_index(task->exits, ExitAccount, i).counts;
}

// Ends the exit that was being handled, and with a REASON begins another.
static void enter_or_exit(Replay *replay, Task *task, uint64_t time_ns, ExitReason reason)
{
    end_exit_slice(replay, task, time_ns);
    task->exited_ns = time_ns;
    thread_vm_entry_or_exit(&task->thread, time_ns, reason, find_exit_counts(task));
}

void replay_kvm_entry(Replay *replay, int64_t time_ns, int cpu, pid_t tid)
{
    Task *task = begin_kvm_event(replay, time_ns, cpu, tid);
    if (!task)
        return;
    replay->has_entries = true;
    if (!task->thread.budget.sequence)
        task->thread.budget.phase = PHASE_EXIT;
    enter_or_exit(replay, task, replay->now_ns, 0);
}

void replay_kvm_exit(Replay *replay, int64_t time_ns, int cpu, pid_t tid, const char *reason)
{
    Task *task = begin_kvm_event(replay, time_ns, cpu, tid);
    if (!task)
        return;
    // A thread's first event tells where it has been until then.
    if (!task->thread.budget.sequence)
        task->thread.budget.phase = PHASE_GUEST;
    enter_or_exit(replay, task, replay->now_ns, g_quark_from_string(reason));
}

void replay_kvm_vmm(Replay *replay, int64_t time_ns, int cpu, pid_t tid, bool in_vmm)
{
    Task *task = begin_kvm_event(replay, time_ns, cpu, tid);
    if (!task)
        return;
    task->has_vmm_events = true;
    thread_set_phase(&task->thread, replay->now_ns, in_vmm ? PHASE_VMM : PHASE_EXIT);
}

// A halt polls first, so that is all of it up to the thread's leaving the CPU.
void replay_kvm_halted(Replay *replay, int64_t time_ns, int cpu, pid_t tid, int64_t halt_ns)
{
    Task *task = begin_kvm_event(replay, time_ns, cpu, tid);
    if (!task)
        return;
    uint64_t start_ns = excess(replay->now_ns, MAX(halt_ns, 0));
    uint64_t end_ns = task->arrived_ns > start_ns ? task->left_ns : replay->now_ns;
    thread_polled(&task->thread, replay->now_ns, excess(end_ns, start_ns));
}

Figure replay_handling_ns(const Replay *replay, int64_t time_ns, pid_t tid)
{
    const Task *task = g_hash_table_lookup(replay->by_tid, GINT_TO_POINTER(tid));
    if (!task || !task->thread.budget.exit)
        return UNKNOWN;
    Thread thread = task->thread;
    budget_enter(&thread.budget, thread_run_ns(&thread, MAX(time_ns, 0)), PHASE_GUEST);
    return (Figure)thread_exit_times(&thread).handling_ns;
}

// Losses

static bool is_awake(const Task *task)
{
    if (!task || !task->has_begun)
        return false;
    ThreadState state = task->thread.schedule.state;
    return state == THREAD_RUNNING || state == THREAD_WAITING;
}

static void end_spans(Replay *replay, Task *task, uint64_t time_ns)
{
    uint64_t end_ns = greater(time_ns, greater(task->thread.schedule.since_ns, replay->flushed_ns));
    if (task->thread.budget.exit)
        enter_or_exit(replay, task, end_ns, 0);
    lose_task(replay, task, time_ns);
}

void replay_lose_thread(Replay *replay, pid_t tid)
{
    Task *task = peek_task(replay, tid);
    if (is_awake(task) && task->thread.schedule.state == THREAD_WAITING)
        end_spans(replay, task, replay->now_ns);
    else if (task)
        replay_end_block(replay, task, replay->now_ns);
}

void replay_lose_cpu(Replay *replay, int cpu)
{
    for (Slot slot = SLOT_FIRST; slot < replay->tasks->len; slot++) {
        Task *task = task_at(replay, slot);
        if (is_awake(task) && task->thread.schedule.cpu == cpu)
            end_spans(replay, task, replay->seen_ns[cpu]);
        else if (task) // Its wake-up may have been lost.
            replay_end_block(replay, task, replay->seen_ns[cpu]);
    }
}

// Rows

void replay_set_unknowns(Replay *replay, Unknowns unknowns)
{
    replay->unknowns = unknowns;
}

void replay_finish(Replay *replay)
{
    replay->is_finished = true;
}

// Only its next event will tell whether a CPU has switched unseen since its last.
static uint64_t find_sure_ns(const Replay *replay, int number)
{
    bool is_sure = replay->is_finished && replay->cpus[number]->current != SLOT_UNKNOWN;
    return is_sure ? replay->now_ns : replay->seen_ns[number];
}

static void read_task(Replay *replay, Task *task, bool ends_detail)
{
    const Schedule *schedule = &task->thread.schedule;
    if (task->owner.vcpu || deltas_want_thread(replay->deltas, task->slot, schedule))
        deltas_read_doubtful_thread(replay->deltas, task->slot, &task->thread,
                                    replay->cpus[schedule->cpu], replay->now_ns,
                                    find_sure_ns(replay, schedule->cpu));
    if (!task->exits || !(ends_detail || schedule->state == THREAD_ENDED))
        return;
    for (unsigned i = 0; i < task->exits->len; i++) {
        ExitAccount *counts = &g_array_index(task->exits, ExitAccount, i);
        deltas_read_exits(replay->deltas, &counts->counts, &counts->recorded);
    }
}

static void count_gain(Replay *replay, const char *what, uint64_t *counted, uint64_t total)
{
    Figure gain = take_gain(counted, total, G_MAXINT64);
    if (gain)
        writer_count(replay->writer, what, gain);
}

static void read_cpus(Replay *replay)
{
    uint64_t gaps = 0, unknown_ns = 0;
    for (int number = 0; number < REPLAY_MAX_CPUS; number++) {
        const Cpu *cpu = replay->cpus[number];
        if (!cpu)
            continue;
        replay->busy_ns[number] += busy_until_now_ns(replay, cpu);
        gaps += cpu->gaps;
        unknown_ns += cpu_unknown_ns(cpu, replay->now_ns);
    }
    count_gain(replay, "switches_missed", &replay->counted_gaps, gaps);
    count_gain(replay, "trace_unknown_ns", &replay->counted_unknown_ns, unknown_ns);
}

// A thread that has ended keeps its slot for one more interval, in which a stall may yet name it.
static void tidy_task(Replay *replay, Task *task)
{
    Slot slot = task->slot;
    g_clear_pointer(&task->samples, g_array_unref);
    if (!task->is_cooling) {
        task->is_cooling = task->thread.schedule.state == THREAD_ENDED;
        return;
    }
    deltas_forget(replay->deltas, slot);
    g_clear_pointer(&replay->tasks->pdata[slot], task_free);
    g_array_append_val(replay->free_slots, slot);
}

static void flush_slices(Replay *replay)
{
    for (Slot slot = SLOT_FIRST; slot < replay->tasks->len; slot++) {
        const Task *task = task_at(replay, slot);
        if (!task || !task->has_begun)
            continue;
        end_slice(replay, task, 0, replay->now_ns);
        end_exit_slice(replay, task, replay->now_ns);
    }
    slices_flush(replay->slices);
}

void replay_flush(Replay *replay, int64_t time_ns, bool ends_detail)
{
    replay->now_ns = greater(replay->now_ns, MAX(time_ns, 0));
    for (Slot slot = SLOT_FIRST; slot < replay->tasks->len; slot++) {
        if (task_at(replay, slot))
            doubt_stall(replay, task_at(replay, slot));
    }
    read_cpus(replay);
    replay_flush_blocks(replay);
    if (replay->slices)
        flush_slices(replay);
    replay->flushed_ns = replay->now_ns;
    pace_blame(replay, 0);
    for (Slot slot = SLOT_FIRST; slot < replay->tasks->len; slot++) {
        Task *task = task_at(replay, slot);
        if (task && task->has_begun && !task->is_cooling)
            read_task(replay, task, ends_detail);
    }
    deltas_flush(replay->deltas,
                 &(IntervalEnd){ .time_ns = replay->now_ns,
                                 .ends_detail = ends_detail,
                                 .knows_entries = replay->has_entries && !replay->unknowns.halts,
                                 .unknowns = replay->unknowns });
    for (Slot slot = SLOT_FIRST; slot < replay->tasks->len; slot++) {
        if (task_at(replay, slot))
            tidy_task(replay, task_at(replay, slot));
    }
}

int64_t replay_take_busy_ns(Replay *replay, int cpu)
{
    int64_t busy_ns = (int64_t)replay->busy_ns[cpu];
    replay->busy_ns[cpu] = 0;
    return busy_ns;
}
