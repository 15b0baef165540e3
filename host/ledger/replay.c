#include "host/ledger/replay.h"

#include "host/ledger/deltas.h"
#include "host/ledger/exit_names.h"
#include "host/ledger/machine.h"

typedef struct {
    ExitTally tally;
    ExitTally booked;
} Tally;

typedef struct {
    Slot slot;
    pid_t tid;
    bool has_begun;
    Owner owner;
    Thread thread;
    uint64_t left_ns; // when it last left a CPU, and when it came back
    uint64_t arrived_ns;
    GArray *tallies; // NULL until its first exit ends
} Player;

// The last switch on a CPU.
typedef struct {
    pid_t prev;
    uint64_t tail_end_ns; // until when that thread may still make events there
} Departure;

struct Replay {
    Writer *writer;
    Books *books;
    GPtrArray *players; // by slot; NULL where free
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
    Blanks blanks;
};

static const Owner host_owner = { HOST_TENANT, TENANT_HOST, ROLE_TASK };

static Player *player_at(const Replay *replay, Slot slot)
{
    return replay->players->pdata[slot];
}

static Owner find_owner(void *data, Slot slot)
{
    const Player *player = player_at(data, slot);
    return player ? player->owner : host_owner;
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

static void player_free(void *data)
{
    Player *player = data;
    if (player && player->tallies)
        g_array_unref(player->tallies);
    g_free(player);
}

Replay *replay_new(Writer *writer)
{
    Replay *replay = g_new0(Replay, 1);
    replay->writer = writer;
    replay->books = books_new(writer, &(Clerk){ find_owner, find_exit_name, NULL, replay });
    replay->players = g_ptr_array_new_with_free_func(player_free);
    g_ptr_array_set_size(replay->players, SLOT_FIRST);
    replay->free_slots = g_array_new(false, false, sizeof(Slot));
    replay->by_tid = g_hash_table_new(NULL, NULL);
    return replay;
}

void replay_free(Replay *replay)
{
    books_free(replay->books);
    g_ptr_array_unref(replay->players);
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
        g_ptr_array_add(replay->players, NULL);
        return replay->players->len - 1;
    }
    Slot slot = g_array_index(free_slots, Slot, free_slots->len - 1);
    g_array_set_size(free_slots, free_slots->len - 1);
    return slot;
}

// NULL for the idle task.
static Player *find_player(Replay *replay, pid_t tid)
{
    if (tid <= 0)
        return NULL;
    Player *player = g_hash_table_lookup(replay->by_tid, GINT_TO_POINTER(tid));
    if (player)
        return player;
    player = g_new(Player, 1);
    *player = (Player){ .slot = take_slot(replay), .tid = tid, .owner = host_owner };
    replay->players->pdata[player->slot] = player;
    g_hash_table_insert(replay->by_tid, GINT_TO_POINTER(tid), player);
    return player;
}

void replay_set_owner(Replay *replay, pid_t tid, const Owner *owner)
{
    Player *player = find_player(replay, tid);
    if (player)
        player->owner = *owner;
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

static void change_state(Replay *replay, Player *player, ThreadState state, unsigned cpu)
{
    Schedule *schedule = &player->thread.schedule;
    Notebook *notebook = books_notebook(replay->books);
    Change change = { replay->now_ns, state, cpu, replay->cpus[cpu]->log_end };
    if (!player->has_begun)
        schedule_begin(schedule, &change);
    player->has_begun = true;

    sequence_open(&schedule->sequence);
    if (schedule->state == THREAD_WAITING) {
        Cpu *waited_on = replay->cpus[schedule->cpu];
        Wait wait = wait_settle(schedule, waited_on, replay->now_ns, 0);
        wait_report(schedule, player->slot, waited_on, notebook, &wait);
    }
    schedule_change(schedule, player->slot, notebook, &change);
    sequence_close(&schedule->sequence);
}

static ThreadState sleeping_state(const Player *player)
{
    const Budget *budget = &player->thread.budget;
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

static void put_on_cpu(Replay *replay, Player *player, int number)
{
    if (player) {
        const Schedule *schedule = &player->thread.schedule;
        if (player->has_begun && schedule->state == THREAD_RUNNING)
            hand_over(replay, schedule->cpu, SLOT_UNKNOWN);
        change_state(replay, player, THREAD_RUNNING, number);
        player->arrived_ns = replay->now_ns;
    }
    hand_over(replay, number, player ? player->slot : SLOT_IDLE);
}

// Makes a thread the one on a CPU. If another was, that one left unseen, and is taken to sleep.
static Player *catch_up(Replay *replay, int number, pid_t tid)
{
    Cpu *cpu = replay->cpus[number];
    Player *seen = player_at(replay, cpu->current);
    replay->seen_ns[number] = replay->now_ns;
    if (seen ? seen->tid == tid : cpu->current == SLOT_IDLE && tid <= 0)
        return seen;
    Player *player = find_player(replay, tid);
    if (seen)
        change_state(replay, seen, sleeping_state(seen), number);
    if (!cpu->log_end)
        cpu->current = player ? player->slot : SLOT_IDLE;
    put_on_cpu(replay, player, number);
    return player;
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
    books_notebook(replay->books)->period_ns = switches < MANY_SWITCHES ? 1 : SAMPLING_PERIOD_NS;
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
    Player *player = catch_up(replay, cpu, prev);
    if (player) {
        ThreadState state = how == LEAVE_DEAD ? THREAD_ENDED : THREAD_WAITING;
        change_state(replay, player, how == LEAVE_ASLEEP ? sleeping_state(player) : state, cpu);
        player->left_ns = replay->now_ns;
        if (how == LEAVE_DEAD)
            g_hash_table_remove(replay->by_tid, GINT_TO_POINTER(prev));
    }
    put_on_cpu(replay, find_player(replay, next), cpu);
}

void replay_wakeup(Replay *replay, int64_t time_ns, int target_cpu, pid_t tid)
{
    Player *player = begin_event(replay, time_ns, target_cpu) ? find_player(replay, tid) : NULL;
    if (player && schedule_is_asleep(&player->thread.schedule))
        change_state(replay, player, THREAD_WAITING, target_cpu);
}

void replay_migrate(Replay *replay, int64_t time_ns, int target_cpu, pid_t tid)
{
    Player *player = begin_event(replay, time_ns, target_cpu) ? find_player(replay, tid) : NULL;
    if (player && player->thread.schedule.state == THREAD_WAITING)
        change_state(replay, player, THREAD_WAITING, target_cpu);
}

// KVM's events

static Player *begin_kvm_event(Replay *replay, int64_t time_ns, int cpu, pid_t tid)
{
    return begin_event(replay, time_ns, cpu) ? catch_up(replay, cpu, tid) : NULL;
}

static ExitTally *find_tally(Player *player)
{
    if (!player->thread.budget.exit)
        return NULL;
    if (!player->tallies)
        player->tallies = g_array_new(false, false, sizeof(Tally));
    uint64_t key = exit_key(player->slot, player->thread.budget.exit);
    unsigned i = 0;
    while (i < player->tallies->len && g_array_index(player->tallies, Tally, i).tally.key != key)
        i++;
    if (i == player->tallies->len)
        g_array_append_vals(player->tallies, &(Tally){ .tally.key = key }, 1);
    return &g_array_index(player->tallies, Tally, i).tally;
}

void replay_kvm_entry(Replay *replay, int64_t time_ns, int cpu, pid_t tid)
{
    Player *player = begin_kvm_event(replay, time_ns, cpu, tid);
    if (!player)
        return;
    replay->has_entries = true;
    if (!player->thread.budget.sequence)
        player->thread.budget.phase = PHASE_EXIT;
    thread_cross(&player->thread, replay->now_ns, 0, find_tally(player));
}

void replay_kvm_exit(Replay *replay, int64_t time_ns, int cpu, pid_t tid, const char *reason)
{
    Player *player = begin_kvm_event(replay, time_ns, cpu, tid);
    if (!player)
        return;
    // A thread's first event tells where it has been until then.
    if (!player->thread.budget.sequence)
        player->thread.budget.phase = PHASE_GUEST;
    thread_cross(&player->thread, replay->now_ns, g_quark_from_string(reason), find_tally(player));
}

void replay_kvm_vmm(Replay *replay, int64_t time_ns, int cpu, pid_t tid, bool in_vmm)
{
    Player *player = begin_kvm_event(replay, time_ns, cpu, tid);
    if (player)
        thread_set_phase(&player->thread, replay->now_ns, in_vmm ? PHASE_VMM : PHASE_EXIT);
}

// A halt polls first, so that is all of it up to the thread's leaving the CPU.
void replay_kvm_halted(Replay *replay, int64_t time_ns, int cpu, pid_t tid, int64_t halt_ns)
{
    Player *player = begin_kvm_event(replay, time_ns, cpu, tid);
    if (!player)
        return;
    uint64_t start_ns = excess(replay->now_ns, MAX(halt_ns, 0));
    uint64_t end_ns = player->arrived_ns > start_ns ? player->left_ns : replay->now_ns;
    thread_polled(&player->thread, replay->now_ns, excess(end_ns, start_ns));
}

// Losses

static bool is_awake(const Player *player)
{
    if (!player || !player->has_begun)
        return false;
    ThreadState state = player->thread.schedule.state;
    return state == THREAD_RUNNING || state == THREAD_WAITING;
}

// The clock goes back for a moment, though never past anything that has been booked.
static void end_spans(Replay *replay, Player *player, uint64_t time_ns)
{
    const Schedule *schedule = &player->thread.schedule;
    uint64_t now_ns = replay->now_ns;
    replay->now_ns = greater(time_ns, greater(schedule->since_ns, replay->flushed_ns));
    if (player->thread.budget.exit)
        thread_cross(&player->thread, replay->now_ns, 0, find_tally(player));
    if (schedule->state == THREAD_RUNNING)
        hand_over(replay, schedule->cpu, SLOT_UNKNOWN);
    change_state(replay, player, THREAD_BLOCKED, schedule->cpu);
    replay->now_ns = now_ns;
}

void replay_lose_thread(Replay *replay, pid_t tid)
{
    Player *player = g_hash_table_lookup(replay->by_tid, GINT_TO_POINTER(tid));
    if (is_awake(player) && player->thread.schedule.state == THREAD_WAITING)
        end_spans(replay, player, replay->now_ns);
}

void replay_lose_cpu(Replay *replay, int cpu)
{
    for (Slot slot = SLOT_FIRST; slot < replay->players->len; slot++) {
        Player *player = player_at(replay, slot);
        if (is_awake(player) && player->thread.schedule.cpu == cpu)
            end_spans(replay, player, replay->seen_ns[cpu]);
    }
}

// Rows

void replay_set_blanks(Replay *replay, Blanks blanks)
{
    replay->blanks = blanks;
}

static void read_player(Replay *replay, Player *player, bool ends_detail)
{
    const Schedule *schedule = &player->thread.schedule;
    if (player->owner.vcpu || books_want_thread(replay->books, player->slot, schedule))
        books_read_thread(replay->books, player->slot, &player->thread, replay->cpus[schedule->cpu],
                          replay->now_ns, 0);
    if (!player->tallies || !(ends_detail || schedule->state == THREAD_ENDED))
        return;
    for (unsigned i = 0; i < player->tallies->len; i++) {
        Tally *tally = &g_array_index(player->tallies, Tally, i);
        books_read_tally(replay->books, &tally->tally, &tally->booked);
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
    for (Slot slot = SLOT_FIRST; slot < replay->players->len; slot++) {
        Player *player = player_at(replay, slot);
        if (player && player->has_begun)
            read_player(replay, player, ends_detail);
    }
    books_flush(replay->books,
                &(Closing){ .time_ns = replay->now_ns,
                            .ends_detail = ends_detail,
                            .knows_entries = replay->has_entries && !replay->blanks.halts,
                            .blanks = replay->blanks });

    for (Slot slot = SLOT_FIRST; slot < replay->players->len; slot++) {
        const Player *player = player_at(replay, slot);
        if (player && player->thread.schedule.state == THREAD_ENDED) {
            books_forget(replay->books, slot);
            g_clear_pointer(&replay->players->pdata[slot], player_free);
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
