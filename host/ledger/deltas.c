#include "host/ledger/deltas.h"

#include "host/ledger/blame.h"
#include "host/ledger/exit_sums.h"
#include "host/ledger/machine.h"
#include "host/ledger/thread_sums.h"
#include "host/ledger/wait_counts.h"

// A reading copies the log finely for only so many open stalls.
enum {
    FINE_STALLS = 256,
};

typedef struct {
    uint64_t state_ns[THREAD_ENDED];
    uint64_t phase_ns[PHASE_COUNT];
    uint64_t quota_ns;
    uint64_t poll_ns;
    uint64_t switches;
    uint64_t migrations;
} Totals;

typedef struct {
    ExitReason reason;
    ExitTimes times;
} OpenExit;

typedef struct {
    Slot slot;
    uint32_t sequence;
    ThreadState state;
    unsigned cpu;
    Totals totals;
    Waits waits;
    uint64_t open_wait_ns;
    OpenExit exit;
} Reading;

// What has gone into rows for one slot.
typedef struct {
    bool is_read;
    uint32_t sequence;
    ThreadState state;
    unsigned cpu;
    uint64_t read_ns;
    Totals recorded;
    Waits waits;
    Owner owner;
    uint64_t owner_interval; // in which the owner was last asked for
    uint64_t placed_run_ns;
    uint64_t placed_wait_ns;
    uint64_t waited_until_ns;
    OpenExit exit;
} Account;

typedef struct {
    ExitCounts now;
    ExitCounts before;
} ExitReading;

struct Deltas {
    SamplingSettings sampling; // first, so that emit_wait_sample() finds the rest
    Writer *writer;
    DeltaCallbacks callbacks;
    GArray *accounts; // by slot
    GArray *readings;
    GArray *exit_readings;
    GArray *samples;
    GArray *waits;  // the samples of kind SAMPLE_SPAN
    GArray *blocks; // of StallPiece, with no victim yet
    unsigned open_stalls;
    Blame *blame;
    WaitCounts *wait_counts;
    Stalls *stalls;
    ExitSums *exits;
    ThreadSums *threads;
    NameId roles[ROLE_VHOST + 1];
    uint64_t interval;
};

Deltas *deltas_new(Writer *writer, const DeltaCallbacks *callbacks)
{
    ThreadCallbacks threads = { callbacks->stalls.host_tid, callbacks->thread_name,
                                callbacks->stalls.process_name, callbacks->data };
    Deltas *deltas = g_new(Deltas, 1);
    *deltas = (Deltas){
        .sampling = { .period_ns = 1 },
        .writer = writer,
        .callbacks = *callbacks,
        .accounts = g_array_new(false, true, sizeof(Account)),
        .readings = g_array_new(false, false, sizeof(Reading)),
        .exit_readings = g_array_new(false, false, sizeof(ExitReading)),
        .samples = g_array_new(false, false, sizeof(WaitSample)),
        .waits = g_array_new(false, false, sizeof(WaitSample)),
        .blocks = g_array_new(false, false, sizeof(StallPiece)),
        .blame = blame_new(writer),
        .wait_counts = wait_counts_new(writer),
        .stalls = stalls_new(writer, &callbacks->stalls, callbacks->data),
        .exits = exit_sums_new(writer),
        .threads = thread_sums_new(writer, &threads),
        .interval = 1,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(deltas->roles); i++)
        deltas->roles[i] = writer_name(writer, thread_role_name(i));
    return deltas;
}

void deltas_free(Deltas *deltas)
{
    g_array_unref(deltas->accounts);
    g_array_unref(deltas->readings);
    g_array_unref(deltas->exit_readings);
    g_array_unref(deltas->samples);
    g_array_unref(deltas->waits);
    g_array_unref(deltas->blocks);
    blame_free(deltas->blame);
    wait_counts_free(deltas->wait_counts);
    stalls_free(deltas->stalls);
    exit_sums_free(deltas->exits);
    thread_sums_free(deltas->threads);
    g_free(deltas);
}

const DeltaCallbacks *deltas_callbacks(const Deltas *deltas)
{
    return &deltas->callbacks;
}

// The result lasts until the next call.
static Account *find_account(Deltas *deltas, Slot slot)
{
    if (slot >= deltas->accounts->len)
        g_array_set_size(deltas->accounts, slot + 1);
    return &g_array_index(deltas->accounts, Account, slot);
}

static Account *find_owned_account(Deltas *deltas, Slot slot)
{
    Account *account = find_account(deltas, slot);
    if (account->owner_interval != deltas->interval) {
        account->owner = deltas->callbacks.owner(deltas->callbacks.data, slot);
        account->owner_interval = deltas->interval;
    }
    return account;
}

void deltas_forget(Deltas *deltas, Slot slot)
{
    *find_account(deltas, slot) = (Account){ 0 };
}

// Reading

SamplingSettings *deltas_sampling(Deltas *deltas)
{
    return &deltas->sampling;
}

void emit_wait_sample(SamplingSettings *sampling, const WaitSample *sample)
{
    deltas_add_sample((Deltas *)sampling, sample);
}

void deltas_add_sample(Deltas *deltas, const WaitSample *sample)
{
    if (sample->kind == SAMPLE_CARRY)
        wait_counts_carry(deltas->wait_counts, sample);
    else
        g_array_append_vals(sample->kind == SAMPLE_SPAN ? deltas->waits : deltas->samples, sample,
                            1);
}

void deltas_add_block(Deltas *deltas, const Block *block)
{
    if (block->end_ns < block->start_ns + STALL_NS)
        return;
    StallPiece piece = {
        .slot = block->slot,
        .start_ns = block->start_ns,
        .end_ns = block->end_ns,
        .is_last = block->is_over,
        .is_block = true,
        .cause = block->cause,
        .culprit = block->culprit,
        .stack = block->stack,
    };
    g_strlcpy(piece.process, block->process ?: "", sizeof(piece.process));
    g_array_append_val(deltas->blocks, piece);
}

bool deltas_want_thread(const Deltas *deltas, Slot slot, const Schedule *schedule)
{
    if (slot >= deltas->accounts->len)
        return true;
    const Account *account = &g_array_index(deltas->accounts, Account, slot);
    if (!account->is_read || account->sequence != schedule->sequence)
        return true;
    if (account->state == THREAD_ENDED)
        return false;
    bool may_be_vcpu = account->owner.vcpu || !account->owner_interval;
    return account->state > THREAD_HALTED || may_be_vcpu || account->exit.reason;
}

// A thread is copied a little after the instant of the reading, and may have moved on by then. How
// it spent that time is not known, so it comes off each state in proportion, until the next
// reading.
static void take_back(Totals *totals, uint64_t late_ns)
{
    uint64_t wall_ns = 0;
    for (ThreadState state = 0; state < THREAD_ENDED; state++)
        wall_ns += totals->state_ns[state];
    late_ns = lesser(late_ns, wall_ns);
    for (ThreadState state = 0; late_ns && state < THREAD_ENDED; state++) {
        uint64_t part_ns = (unsigned __int128)late_ns * totals->state_ns[state] / wall_ns;
        wall_ns -= totals->state_ns[state];
        totals->state_ns[state] -= part_ns;
        late_ns -= part_ns;
    }
}

static void read_open_stall(Deltas *deltas, Slot slot, const Schedule *schedule, const Cpu *cpu,
                            const Wait *wait)
{
    if (!waits_have_stall(&schedule->waits, wait->end_ns))
        return;
    WaitSample piece = { .slot = slot, .stall.is_forced = deltas->open_stalls++ >= FINE_STALLS };
    stall_copy(schedule, cpu, &deltas->sampling, wait, &piece);
}

static void read_thread(Deltas *deltas, Slot slot, const Thread *original, Cpu *cpu,
                        uint64_t time_ns, uint64_t throttle_clock, uint64_t sure_ns)
{
    Thread thread = *original;
    Schedule *schedule = &thread.schedule;
    uint64_t open_wait_ns = 0;
    if (schedule->state == THREAD_WAITING) {
        Wait wait = wait_settle(schedule, cpu, time_ns, throttle_clock);
        wait_report(schedule, slot, cpu, &deltas->sampling, &wait);
        wait.end_ns = greater(sure_ns, schedule->since_ns);
        read_open_stall(deltas, slot, schedule, cpu, &wait);
        open_wait_ns = wait.end_ns - schedule->waits.start_ns;
    }
    schedule_settle(schedule, time_ns);
    budget_enter(&thread.budget, thread_run_ns(&thread, time_ns), thread.budget.phase);

    Reading reading = {
        .slot = slot,
        .sequence = schedule->sequence,
        .state = schedule->state,
        .cpu = schedule->cpu,
        .totals.quota_ns = schedule->quota_ns,
        .totals.poll_ns = thread.budget.poll_ns,
        .totals.switches = schedule->switches,
        .totals.migrations = schedule->migrations,
        .waits = schedule->waits,
        .open_wait_ns = open_wait_ns,
        .exit = { thread.budget.exit, thread_exit_times(&thread) },
    };
    memcpy(reading.totals.state_ns, schedule->state_ns, sizeof(reading.totals.state_ns));
    memcpy(reading.totals.phase_ns, thread.budget.phase_ns, sizeof(reading.totals.phase_ns));
    // A vCPU may have changed phase since TIME_NS.
    reading.totals.state_ns[THREAD_RUNNING] = thread.budget.since_run_ns;
    if (schedule->state != THREAD_ENDED)
        take_back(&reading.totals, excess(schedule->since_ns, time_ns));
    g_array_append_val(deltas->readings, reading);
}

void deltas_read_thread(Deltas *deltas, Slot slot, const Thread *thread, Cpu *cpu, uint64_t time_ns,
                        uint64_t throttle_clock)
{
    read_thread(deltas, slot, thread, cpu, time_ns, throttle_clock, time_ns);
}

void deltas_read_doubtful_thread(Deltas *deltas, Slot slot, const Thread *thread, Cpu *cpu,
                                 uint64_t time_ns, uint64_t sure_ns)
{
    read_thread(deltas, slot, thread, cpu, time_ns, 0, sure_ns);
}

void deltas_read_exits(Deltas *deltas, const ExitCounts *counts, ExitCounts *recorded)
{
    if (counts->count == recorded->count)
        return;
    ExitReading reading = { *counts, *recorded };
    g_array_append_val(deltas->exit_readings, reading);
    *recorded = reading.now;
}

static void mark_read(Account *account, const Reading *reading, uint64_t time_ns)
{
    account->is_read = true;
    account->sequence = reading->sequence;
    account->state = reading->state;
    account->cpu = reading->cpu;
    account->read_ns = time_ns;
}

static void begin_interval(Deltas *deltas, uint64_t time_ns, bool begins_detail)
{
    g_array_set_size(deltas->readings, 0);
    g_array_set_size(deltas->exit_readings, 0);
    g_array_set_size(deltas->waits, 0);
    g_array_set_size(deltas->blocks, 0);
    deltas->open_stalls = 0;
    deltas->sampling.cut_ns = time_ns;
    if (begins_detail)
        deltas->sampling.detail_ns = time_ns;
    deltas->interval++;
}

void deltas_open(Deltas *deltas, uint64_t time_ns)
{
    for (unsigned i = 0; i < deltas->readings->len; i++) {
        const Reading *reading = &g_array_index(deltas->readings, Reading, i);
        Account *account = find_account(deltas, reading->slot);
        mark_read(account, reading, time_ns);
        account->recorded = reading->totals;
        account->waits = reading->waits;
        account->placed_run_ns = reading->totals.state_ns[THREAD_RUNNING];
        account->placed_wait_ns = reading->totals.state_ns[THREAD_WAITING];
        account->exit = reading->exit;
    }
    g_array_set_size(deltas->samples, 0);
    wait_counts_open(deltas->wait_counts);
    stalls_open(deltas->stalls, time_ns);
    begin_interval(deltas, time_ns, true);
}

// Totals

Figure take_gain(uint64_t *recorded, uint64_t total, uint64_t limit)
{
    uint64_t amount = lesser(excess(total, *recorded), limit);
    *recorded += amount;
    return (Figure)amount;
}

static void record_parts(BudgetRow *row, Totals *recorded, const Totals *totals)
{
    Figure left_ns = row->run_ns;
    row->guest_ns =
        take_gain(&recorded->phase_ns[PHASE_GUEST], totals->phase_ns[PHASE_GUEST], left_ns);
    left_ns -= row->guest_ns;
    row->vmm_ns = take_gain(&recorded->phase_ns[PHASE_VMM], totals->phase_ns[PHASE_VMM], left_ns);
    left_ns -= row->vmm_ns;
    row->poll_ns = take_gain(&recorded->poll_ns, totals->poll_ns, left_ns);
    row->exit_ns = left_ns - row->poll_ns;
}

static BudgetRow record_times(Totals *recorded, const Totals *totals)
{
    Figure gains[THREAD_ENDED];
    BudgetRow row = { 0 };
    for (ThreadState state = 0; state < THREAD_ENDED; state++) {
        gains[state] = take_gain(&recorded->state_ns[state], totals->state_ns[state], G_MAXINT64);
        row.wall_ns += gains[state];
    }
    row.run_ns = gains[THREAD_RUNNING];
    row.wait_ns = gains[THREAD_WAITING];
    row.halted_ns = gains[THREAD_HALTED];
    row.blocked_ns = gains[THREAD_BLOCKED];
    row.quota_ns = take_gain(&recorded->quota_ns, totals->quota_ns, row.wait_ns);
    record_parts(&row, recorded, totals);
    return row;
}

static void mark_unknowns(BudgetRow *budget, const IntervalEnd *end)
{
    if (!end->knows_quota)
        budget->quota_ns = UNKNOWN;
    if (!end->knows_entries)
        budget->guest_ns = budget->exit_ns = budget->vmm_ns = budget->poll_ns = UNKNOWN;
    if (end->unknowns.halts)
        budget->halted_ns = budget->blocked_ns = UNKNOWN;
    if (end->unknowns.vmm)
        budget->vmm_ns = UNKNOWN;
    if (end->unknowns.poll)
        budget->poll_ns = UNKNOWN;
}

static void record_thread(Deltas *deltas, const Reading *reading, const IntervalEnd *end)
{
    Account *account = find_owned_account(deltas, reading->slot);
    const Owner *owner = &account->owner;
    Totals *recorded = &account->recorded;
    // It slept through the readings that passed it over.
    if (account->is_read && account->state <= THREAD_HALTED)
        recorded->state_ns[account->state] += excess(deltas->sampling.cut_ns, account->read_ns);
    mark_read(account, reading, end->time_ns);

    BudgetRow budget = record_times(recorded, &reading->totals);
    blame_add_times(deltas->blame, owner, &budget);
    mark_unknowns(&budget, end);
    if (owner->is_emulated)
        budget.halted_ns = budget.blocked_ns = budget.guest_ns = budget.exit_ns = budget.vmm_ns =
            budget.poll_ns = UNKNOWN;
    budget.vcpu = owner->vcpu;
    if (budget.vcpu && budget.wall_ns)
        writer_add(deltas->writer, &budget);

    UsageRow usage = {
        .tenant = owner->tenant,
        .role = deltas->roles[owner->role],
        .cpu_ns = budget.run_ns,
        .wait_ns = budget.wait_ns,
        .quota_ns = budget.quota_ns,
        .switches = take_gain(&recorded->switches, reading->totals.switches, G_MAXINT64),
        .migrations = take_gain(&recorded->migrations, reading->totals.migrations, G_MAXINT64),
    };
    if (usage.cpu_ns || usage.wait_ns || usage.switches || usage.migrations) {
        writer_add(deltas->writer, &usage);
        thread_sums_add(deltas->threads, reading->slot, &usage);
    }
    if (reading->state == THREAD_ENDED)
        thread_sums_end(deltas->threads, reading->slot);
}

static void record_waits(Deltas *deltas, const Reading *reading)
{
    Account *account = find_account(deltas, reading->slot);
    WaitRow row = {
        .tenant = account->owner.tenant,
        .role = deltas->roles[account->owner.role],
        .wait_max_ns = (Figure)reading->open_wait_ns,
    };
    wait_counts_record(deltas->wait_counts, &row, reading->slot, &reading->waits, &account->waits);
    stalls_count_waits(deltas->stalls, row.stalls);
}

// Detail

static void add_open_exit(Deltas *deltas, const Account *account, int count)
{
    if (account->exit.reason)
        exit_sums_add_open(
            deltas->exits, account->owner.tenant,
            deltas->callbacks.exit_name(deltas->callbacks.data, account->exit.reason),
            &account->exit.times, count);
}

static void record_open_exit(Deltas *deltas, const Reading *reading)
{
    Account *account = find_account(deltas, reading->slot);
    add_open_exit(deltas, account, -1);
    account->exit = reading->exit;
    add_open_exit(deltas, account, 1);
}

static void record_exits(Deltas *deltas, const ExitReading *reading)
{
    uint64_t key = reading->now.key;
    ExitReason reason = key ^ exit_key(key >> EXIT_KEY_SHIFT, 0);
    exit_sums_add_counts(deltas->exits,
                         find_owned_account(deltas, key >> EXIT_KEY_SHIFT)->owner.tenant,
                         deltas->callbacks.exit_name(deltas->callbacks.data, reason), &reading->now,
                         &reading->before);
}

// Gives a CPU the thread's time up to these totals.
static void place(Deltas *deltas, Account *account, unsigned cpu, uint64_t run_ns, uint64_t wait_ns)
{
    const uint64_t *recorded_ns = account->recorded.state_ns;
    PlacementRow row = {
        .tenant = account->owner.tenant,
        .cpu = cpu,
        .run_ns =
            take_gain(&account->placed_run_ns, lesser(run_ns, recorded_ns[THREAD_RUNNING]), run_ns),
        .wait_ns = take_gain(&account->placed_wait_ns, lesser(wait_ns, recorded_ns[THREAD_WAITING]),
                             wait_ns),
    };
    if (row.run_ns || row.wait_ns)
        writer_add(deltas->writer, &row);
}

static void place_rest(Deltas *deltas, Account *account)
{
    place(deltas, account, account->cpu, G_MAXINT64, G_MAXINT64);
}

typedef struct {
    Cause cause;
    RowId tenant;
} Culprit;

static Culprit find_culprit(Deltas *deltas, const Owner *victim, Slot slot, int64_t weight_ns)
{
    if (slot == SLOT_UNKNOWN)
        return (Culprit){ CAUSE_UNATTRIBUTED };
    if (slot == SLOT_IDLE || slot == SLOT_FORCED_IDLE)
        return (Culprit){ slot == SLOT_IDLE ? CAUSE_WAKEUP : CAUSE_FORCED_IDLE };
    const DeltaCallbacks *callbacks = &deltas->callbacks;
    Owner owner = find_owned_account(deltas, slot)->owner;
    if (owner.kind == TENANT_HOST && callbacks->find_client) {
        Owner client = callbacks->find_client(callbacks->data, slot, victim->tenant, weight_ns);
        owner = client.tenant ? client : owner;
    }
    return (Culprit){ blame_cause(victim, &owner), owner.tenant };
}

static void record_blame(Deltas *deltas, Owner victim, const WaitSample *sample)
{
    int64_t weight_ns = (int64_t)sample->blame.weight_ns;
    Culprit culprit = find_culprit(deltas, &victim, sample->blame.culprit, weight_ns);
    blame_add_sample(deltas->blame, &victim, culprit.cause, culprit.tenant, weight_ns);
}

static void record_stall(Deltas *deltas, Owner victim, const WaitSample *sample)
{
    Culprit culprit = sample->stall.is_quota
                          ? (Culprit){ CAUSE_QUOTA }
                          : find_culprit(deltas, &victim, sample->stall.culprit, 0);
    stalls_add(deltas->stalls, &(StallPiece){
                                   .slot = sample->slot,
                                   .victim = victim,
                                   .start_ns = sample->stall.start_ns,
                                   .end_ns = sample->stall.end_ns,
                                   .is_last = sample->stall.is_last,
                                   .cause = blame_cause_name(culprit.cause),
                                   .culprit = culprit.tenant,
                                   .runner = culprit.tenant ? sample->stall.culprit : SLOT_UNKNOWN,
                               });
}

static void record_blocks(Deltas *deltas)
{
    for (unsigned i = 0; i < deltas->blocks->len; i++) {
        StallPiece *piece = &g_array_index(deltas->blocks, StallPiece, i);
        piece->victim = find_owned_account(deltas, piece->slot)->owner;
        stalls_add(deltas->stalls, piece);
    }
}

// A wait that ended just after a reading may be sampled twice.
static void pass_on_wait(Deltas *deltas, const WaitSample *sample)
{
    Account *account = find_owned_account(deltas, sample->slot);
    uint64_t start_ns = greater(sample->wait.start_ns, account->waited_until_ns);
    if (start_ns >= sample->wait.end_ns || !deltas->callbacks.on_wait_sample)
        return;
    account->waited_until_ns = sample->wait.end_ns;
    deltas->callbacks.on_wait_sample(deltas->callbacks.data, account->owner.tenant, sample->cpu,
                                     (int64_t)start_ns, (int64_t)sample->wait.end_ns);
}

static int earlier_wait_first(const void *left, const void *right)
{
    const WaitSample *a = left, *b = right;
    return (a->wait.start_ns > b->wait.start_ns) - (a->wait.start_ns < b->wait.start_ns);
}

// Whether a placement went on past the thread's reading, so that its time is not all recorded yet.
static bool is_placement_ahead(const Account *account, const WaitSample *sample)
{
    const uint64_t *recorded_ns = account->recorded.state_ns;
    return account->state != THREAD_ENDED &&
           (sample->placement.run_ns > recorded_ns[THREAD_RUNNING] ||
            sample->placement.wait_ns > recorded_ns[THREAD_WAITING]);
}

// It keeps the samples of the placements that the next reading has to finish.
static void record_samples(Deltas *deltas)
{
    unsigned kept = 0;
    for (unsigned i = 0; i < deltas->samples->len; i++) {
        const WaitSample *sample = &g_array_index(deltas->samples, WaitSample, i);
        Account *account = find_owned_account(deltas, sample->slot);
        if (sample->kind == SAMPLE_BLAME) {
            record_blame(deltas, account->owner, sample);
            continue;
        }
        if (sample->kind == SAMPLE_STALL) {
            record_stall(deltas, account->owner, sample);
            continue;
        }
        place(deltas, account, sample->cpu, sample->placement.run_ns, sample->placement.wait_ns);
        if (is_placement_ahead(account, sample))
            g_array_index(deltas->samples, WaitSample, kept++) = *sample;
    }
    g_array_set_size(deltas->samples, kept);
    // The reading samples the open waits before the ring has given up the earlier ones.
    g_array_sort(deltas->waits, earlier_wait_first);
    for (unsigned i = 0; i < deltas->waits->len; i++)
        pass_on_wait(deltas, &g_array_index(deltas->waits, WaitSample, i));
}

static void close_detail(Deltas *deltas)
{
    for (unsigned slot = 0; slot < deltas->accounts->len; slot++)
        place_rest(deltas, find_account(deltas, slot));
    blame_flush_detail(deltas->blame);
    exit_sums_flush(deltas->exits);
}

void deltas_flush(Deltas *deltas, const IntervalEnd *end)
{
    const Reading *readings = (const Reading *)deltas->readings->data;
    for (unsigned i = 0; i < deltas->readings->len; i++) {
        record_thread(deltas, &readings[i], end);
        record_waits(deltas, &readings[i]);
    }
    record_samples(deltas);
    record_blocks(deltas);
    wait_counts_flush(deltas->wait_counts);
    stalls_flush(deltas->stalls);
    int64_t length_ns = (int64_t)excess(end->time_ns, deltas->sampling.cut_ns);
    blame_flush_interval(deltas->blame, length_ns);
    thread_sums_flush(deltas->threads, length_ns, end->ends_detail);
    for (unsigned i = 0; i < deltas->exit_readings->len; i++)
        record_exits(deltas, &g_array_index(deltas->exit_readings, ExitReading, i));
    for (unsigned i = 0; i < deltas->readings->len; i++) {
        if (end->ends_detail || readings[i].state == THREAD_ENDED)
            record_open_exit(deltas, &readings[i]);
        if (readings[i].state == THREAD_ENDED)
            place_rest(deltas, find_account(deltas, readings[i].slot));
    }
    if (end->ends_detail)
        close_detail(deltas);
    begin_interval(deltas, end->time_ns, end->ends_detail);
}
