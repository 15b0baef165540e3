#include "host/ledger/replay.h"

#include "host/ledger/deltas.h"
#include "host/ledger/exit_names.h"
#include "host/ledger/machine.h"

typedef struct {
    ExitCounts counts;
    ExitCounts recorded;
} ExitAccount;

typedef struct {
    Slot slot;
    pid_t tid;
    bool has_begun;
    Owner owner;
    Thread thread;
    uint64_t left_ns; // when it last left a CPU, and when it came back
    uint64_t arrived_ns;
    GArray *exits; // NULL until its first exit ends
} Task;

// The last switch on a CPU.
typedef struct {
    pid_t prev;
    uint64_t tail_end_ns; // until when that thread may still make events there
} Departure;

struct Replay {
    Writer *writer;
    Deltas *deltas;
    GPtrArray *tasks; // by slot; NULL where free
    GArray *free_slots;
    GHashTable *by_tid;
    Cpu *cpus[REPLAY_MAX_CPUS];
    uint64_t now_ns;
    uint64_t flushed_ns;
    uint64_t switches;                 // since then
    uint64_t seen_ns[REPLAY_MAX_CPUS]; // when each CPU last showed who was running
    uint64_t busy_ns[REPLAY_MAX_CPUS]; // up to its last switch, or the last flush
    Departure departures[REPLAY_MAX_CPUS];
    bool has_entries;
    Unknowns unknowns;
};

static const Owner host_owner = { HOST_TENANT, TENANT_HOST, ROLE_TASK };

static Task *task_at(const Replay *replay, Slot slot)
{
    return replay->tasks->pdata[slot];
}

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

static void task_free(void *data)
{
    Task *task = data;
    if (task && task->exits)
        g_array_unref(task->exits);
    g_free(task);
}

Replay *replay_new(Writer *writer)
{
    Replay *replay = g_new0(Replay, 1);
    replay->writer = writer;
    replay->deltas =
        deltas_new(writer, &(DeltaCallbacks){ find_owner, find_exit_name, NULL, replay });
    replay->tasks = g_ptr_array_new_with_free_func(task_free);
    g_ptr_array_set_size(replay->tasks, SLOT_FIRST);
    replay->free_slots = g_array_new(false, false, sizeof(Slot));
    replay->by_tid = g_hash_table_new(NULL, NULL);
    return replay;
}

void replay_free(Replay *replay)
{
    deltas_free(replay->deltas);
    g_ptr_array_unref(replay->tasks);
    g_array_unref(replay->free_slots);
    g_hash_table_unref(replay->by_tid);
    for (int i = 0; i < REPLAY_MAX_CPUS; i++)
        g_free(replay->cpus[i]);
    g_free(replay);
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
    Task *task = g_hash_table_lookup(replay->by_tid, GINT_TO_POINTER(tid));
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

static void change_state(Replay *replay, Task *task, ThreadState state, unsigned cpu)
{
    Schedule *schedule = &task->thread.schedule;
    SamplingSettings *sampling = deltas_sampling(replay->deltas);
    Change change = { replay->now_ns, state, cpu, replay->cpus[cpu]->log_end };
    if (!task->has_begun)
        schedule_begin(schedule, &change);
    task->has_begun = true;

    sequence_open(&schedule->sequence);
    if (schedule->state == THREAD_WAITING) {
        Cpu *waited_on = replay->cpus[schedule->cpu];
        Wait wait = wait_settle(schedule, waited_on, replay->now_ns, 0);
        wait_report(schedule, task->slot, waited_on, sampling, &wait);
    }
    schedule_change(schedule, task->slot, sampling, &change);
    sequence_close(&schedule->sequence);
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

static void put_on_cpu(Replay *replay, Task *task, int number)
{
    if (task) {
        const Schedule *schedule = &task->thread.schedule;
        if (task->has_begun && schedule->state == THREAD_RUNNING)
            hand_over(replay, schedule->cpu, SLOT_UNKNOWN);
        change_state(replay, task, THREAD_RUNNING, number);
        task->arrived_ns = replay->now_ns;
    }
    hand_over(replay, number, task ? task->slot : SLOT_IDLE);
}

// Makes a thread the one on a CPU. If another was, that one left unseen, and is taken to sleep.
static Task *catch_up(Replay *replay, int number, pid_t tid)
{
    Cpu *cpu = replay->cpus[number];
    Task *seen = task_at(replay, cpu->current);
    replay->seen_ns[number] = replay->now_ns;
    if (seen ? seen->tid == tid : cpu->current == SLOT_IDLE && tid <= 0)
        return seen;
    Task *task = find_task(replay, tid);
    if (seen)
        change_state(replay, seen, sleeping_state(seen), number);
    if (!cpu->log_end)
        cpu->current = task ? task->slot : SLOT_IDLE;
    put_on_cpu(replay, task, number);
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
    if (task) {
        ThreadState state = how == LEAVE_DEAD ? THREAD_ENDED : THREAD_WAITING;
        change_state(replay, task, how == LEAVE_ASLEEP ? sleeping_state(task) : state, cpu);
        task->left_ns = replay->now_ns;
        if (how == LEAVE_DEAD)
            g_hash_table_remove(replay->by_tid, GINT_TO_POINTER(prev));
    }
    put_on_cpu(replay, find_task(replay, next), cpu);
}

void replay_wakeup(Replay *replay, int64_t time_ns, int target_cpu, pid_t tid)
{
    Task *task = begin_event(replay, time_ns, target_cpu) ? find_task(replay, tid) : NULL;
    if (task && schedule_is_asleep(&task->thread.schedule))
        change_state(replay, task, THREAD_WAITING, target_cpu);
}

void replay_migrate(Replay *replay, int64_t time_ns, int target_cpu, pid_t tid)
{
    Task *task = begin_event(replay, time_ns, target_cpu) ? find_task(replay, tid) : NULL;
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

void replay_kvm_entry(Replay *replay, int64_t time_ns, int cpu, pid_t tid)
{
    Task *task = begin_kvm_event(replay, time_ns, cpu, tid);
    if (!task)
        return;
    replay->has_entries = true;
    if (!task->thread.budget.sequence)
        task->thread.budget.phase = PHASE_EXIT;
    thread_vm_entry_or_exit(&task->thread, replay->now_ns, 0, find_exit_counts(task));
}

void replay_kvm_exit(Replay *replay, int64_t time_ns, int cpu, pid_t tid, const char *reason)
{
    Task *task = begin_kvm_event(replay, time_ns, cpu, tid);
    if (!task)
        return;
    // A thread's first event tells where it has been until then.
    if (!task->thread.budget.sequence)
        task->thread.budget.phase = PHASE_GUEST;
    thread_vm_entry_or_exit(&task->thread, replay->now_ns, g_quark_from_string(reason),
                            find_exit_counts(task));
}

void replay_kvm_vmm(Replay *replay, int64_t time_ns, int cpu, pid_t tid, bool in_vmm)
{
    Task *task = begin_kvm_event(replay, time_ns, cpu, tid);
    if (task)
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

// Losses

static bool is_awake(const Task *task)
{
    if (!task || !task->has_begun)
        return false;
    ThreadState state = task->thread.schedule.state;
    return state == THREAD_RUNNING || state == THREAD_WAITING;
}

// The clock goes back for a moment, though never past anything that has been recorded.
static void end_spans(Replay *replay, Task *task, uint64_t time_ns)
{
    const Schedule *schedule = &task->thread.schedule;
    uint64_t now_ns = replay->now_ns;
    replay->now_ns = greater(time_ns, greater(schedule->since_ns, replay->flushed_ns));
    if (task->thread.budget.exit)
        thread_vm_entry_or_exit(&task->thread, replay->now_ns, 0, find_exit_counts(task));
    if (schedule->state == THREAD_RUNNING)
        hand_over(replay, schedule->cpu, SLOT_UNKNOWN);
    change_state(replay, task, THREAD_BLOCKED, schedule->cpu);
    replay->now_ns = now_ns;
}

void replay_lose_thread(Replay *replay, pid_t tid)
{
    Task *task = g_hash_table_lookup(replay->by_tid, GINT_TO_POINTER(tid));
    if (is_awake(task) && task->thread.schedule.state == THREAD_WAITING)
        end_spans(replay, task, replay->now_ns);
}

void replay_lose_cpu(Replay *replay, int cpu)
{
    for (Slot slot = SLOT_FIRST; slot < replay->tasks->len; slot++) {
        Task *task = task_at(replay, slot);
        if (is_awake(task) && task->thread.schedule.cpu == cpu)
            end_spans(replay, task, replay->seen_ns[cpu]);
    }
}

// Rows

void replay_set_unknowns(Replay *replay, Unknowns unknowns)
{
    replay->unknowns = unknowns;
}

static void read_task(Replay *replay, Task *task, bool ends_detail)
{
    const Schedule *schedule = &task->thread.schedule;
    if (task->owner.vcpu || deltas_want_thread(replay->deltas, task->slot, schedule))
        deltas_read_thread(replay->deltas, task->slot, &task->thread, replay->cpus[schedule->cpu],
                           replay->now_ns, 0);
    if (!task->exits || !(ends_detail || schedule->state == THREAD_ENDED))
        return;
    for (unsigned i = 0; i < task->exits->len; i++) {
        ExitAccount *counts = &g_array_index(task->exits, ExitAccount, i);
        deltas_read_exits(replay->deltas, &counts->counts, &counts->recorded);
    }
}

void replay_flush(Replay *replay, int64_t time_ns, bool ends_detail)
{
    replay->now_ns = greater(replay->now_ns, MAX(time_ns, 0));
    for (int number = 0; number < REPLAY_MAX_CPUS; number++) {
        if (replay->cpus[number])
            replay->busy_ns[number] += busy_until_now_ns(replay, replay->cpus[number]);
    }
    replay->flushed_ns = replay->now_ns;
    pace_blame(replay, 0);
    for (Slot slot = SLOT_FIRST; slot < replay->tasks->len; slot++) {
        Task *task = task_at(replay, slot);
        if (task && task->has_begun)
            read_task(replay, task, ends_detail);
    }
    deltas_flush(replay->deltas,
                 &(IntervalEnd){ .time_ns = replay->now_ns,
                                 .ends_detail = ends_detail,
                                 .knows_entries = replay->has_entries && !replay->unknowns.halts,
                                 .unknowns = replay->unknowns });

    for (Slot slot = SLOT_FIRST; slot < replay->tasks->len; slot++) {
        const Task *task = task_at(replay, slot);
        if (task && task->thread.schedule.state == THREAD_ENDED) {
            deltas_forget(replay->deltas, slot);
            g_clear_pointer(&replay->tasks->pdata[slot], task_free);
            g_array_append_val(replay->free_slots, slot);
        }
    }
}

int64_t replay_take_busy_ns(Replay *replay, int cpu)
{
    int64_t busy_ns = (int64_t)replay->busy_ns[cpu];
    replay->busy_ns[cpu] = 0;
    return busy_ns;
}
