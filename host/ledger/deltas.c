#include "host/ledger/deltas.h"

#include "host/ledger/blame.h"
#include "host/ledger/exit_sums.h"
#include "host/ledger/machine.h"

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
    OpenExit exit;
} Reading;

// What has gone into rows for one slot.
typedef struct {
    bool is_read;
    uint32_t sequence;
    ThreadState state;
    unsigned cpu;
    uint64_t read_ns;
    Totals booked;
    Owner owner;
    uint64_t owner_interval; // in which the clerk was last asked
    uint64_t placed_run_ns;
    uint64_t placed_wait_ns;
    uint64_t waited_until_ns;
    OpenExit exit;
} Account;

typedef struct {
    ExitTally now;
    ExitTally before;
} TallyReading;

struct Books {
    Notebook notebook; // first, so that notebook_write() finds the rest
    Writer *writer;
    Clerk clerk;
    GArray *accounts; // by slot
    GArray *readings;
    GArray *tallies;
    GArray *notes;
    GArray *waits; // the notes of kind NOTE_WAIT
    Blame *blame;
    ExitSums *exits;
    NameId roles[ROLE_VHOST + 1];
    uint64_t interval;
};

Books *books_new(Writer *writer, const Clerk *clerk)
{
    Books *books = g_new(Books, 1);
    *books = (Books){
        .notebook = { .period_ns = 1 },
        .writer = writer,
        .clerk = *clerk,
        .accounts = g_array_new(false, true, sizeof(Account)),
        .readings = g_array_new(false, false, sizeof(Reading)),
        .tallies = g_array_new(false, false, sizeof(TallyReading)),
        .notes = g_array_new(false, false, sizeof(Note)),
        .waits = g_array_new(false, false, sizeof(Note)),
        .blame = blame_new(writer),
        .exits = exit_sums_new(writer),
        .interval = 1,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(books->roles); i++)
        books->roles[i] = writer_name(writer, thread_role_name(i));
    return books;
}

void books_free(Books *books)
{
    g_array_unref(books->accounts);
    g_array_unref(books->readings);
    g_array_unref(books->tallies);
    g_array_unref(books->notes);
    g_array_unref(books->waits);
    blame_free(books->blame);
    exit_sums_free(books->exits);
    g_free(books);
}

// The result lasts until the next call.
static Account *find_account(Books *books, Slot slot)
{
    if (slot >= books->accounts->len)
        g_array_set_size(books->accounts, slot + 1);
    return &g_array_index(books->accounts, Account, slot);
}

static Account *find_owned_account(Books *books, Slot slot)
{
    Account *account = find_account(books, slot);
    if (account->owner_interval != books->interval) {
        account->owner = books->clerk.owner(books->clerk.data, slot);
        account->owner_interval = books->interval;
    }
    return account;
}

void books_forget(Books *books, Slot slot)
{
    *find_account(books, slot) = (Account){ 0 };
}

// Reading

Notebook *books_notebook(Books *books)
{
    return &books->notebook;
}

void notebook_write(Notebook *notebook, const Note *note)
{
    books_add_note((Books *)notebook, note);
}

void books_add_note(Books *books, const Note *note)
{
    g_array_append_vals(note->kind == NOTE_WAIT ? books->waits : books->notes, note, 1);
}

bool books_want_thread(const Books *books, Slot slot, const Schedule *schedule)
{
    if (slot >= books->accounts->len)
        return true;
    const Account *account = &g_array_index(books->accounts, Account, slot);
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

void books_read_thread(Books *books, Slot slot, const Thread *original, Cpu *cpu, uint64_t time_ns,
                       uint64_t throttle_clock)
{
    Thread thread = *original;
    Schedule *schedule = &thread.schedule;
    if (schedule->state == THREAD_WAITING) {
        Wait wait = wait_settle(schedule, cpu, time_ns, throttle_clock);
        wait_report(schedule, slot, cpu, &books->notebook, &wait);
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
        .exit = { thread.budget.exit, thread_exit_times(&thread) },
    };
    memcpy(reading.totals.state_ns, schedule->state_ns, sizeof(reading.totals.state_ns));
    memcpy(reading.totals.phase_ns, thread.budget.phase_ns, sizeof(reading.totals.phase_ns));
    // A vCPU may have changed phase since TIME_NS.
    reading.totals.state_ns[THREAD_RUNNING] = thread.budget.since_run_ns;
    if (schedule->state != THREAD_ENDED)
        take_back(&reading.totals, excess(schedule->since_ns, time_ns));
    g_array_append_val(books->readings, reading);
}

void books_read_tally(Books *books, const ExitTally *tally, ExitTally *booked)
{
    if (tally->count == booked->count)
        return;
    TallyReading reading = { *tally, *booked };
    g_array_append_val(books->tallies, reading);
    *booked = reading.now;
}

static void mark_read(Account *account, const Reading *reading, uint64_t time_ns)
{
    account->is_read = true;
    account->sequence = reading->sequence;
    account->state = reading->state;
    account->cpu = reading->cpu;
    account->read_ns = time_ns;
}

static void begin_interval(Books *books, uint64_t time_ns, bool begins_detail)
{
    g_array_set_size(books->readings, 0);
    g_array_set_size(books->tallies, 0);
    g_array_set_size(books->waits, 0);
    books->notebook.cut_ns = time_ns;
    if (begins_detail)
        books->notebook.detail_ns = time_ns;
    books->interval++;
}

void books_open(Books *books, uint64_t time_ns)
{
    for (unsigned i = 0; i < books->readings->len; i++) {
        const Reading *reading = &g_array_index(books->readings, Reading, i);
        Account *account = find_account(books, reading->slot);
        mark_read(account, reading, time_ns);
        account->booked = reading->totals;
        account->placed_run_ns = reading->totals.state_ns[THREAD_RUNNING];
        account->placed_wait_ns = reading->totals.state_ns[THREAD_WAITING];
        account->exit = reading->exit;
    }
    g_array_set_size(books->notes, 0);
    begin_interval(books, time_ns, true);
}

// Totals

// Books what a total has gained, up to a limit. A reading guesses at the open span, so the next may
// come out a little lower; what was booked stands, and is made up for later.
static Figure gain(uint64_t *booked, uint64_t total, uint64_t limit)
{
    uint64_t amount = lesser(excess(total, *booked), limit);
    *booked += amount;
    return (Figure)amount;
}

static void book_parts(BudgetRow *row, Totals *booked, const Totals *totals)
{
    Figure left_ns = row->run_ns;
    row->guest_ns = gain(&booked->phase_ns[PHASE_GUEST], totals->phase_ns[PHASE_GUEST], left_ns);
    left_ns -= row->guest_ns;
    row->vmm_ns = gain(&booked->phase_ns[PHASE_VMM], totals->phase_ns[PHASE_VMM], left_ns);
    left_ns -= row->vmm_ns;
    row->poll_ns = gain(&booked->poll_ns, totals->poll_ns, left_ns);
    row->exit_ns = left_ns - row->poll_ns;
}

static BudgetRow book_times(Totals *booked, const Totals *totals)
{
    Figure gains[THREAD_ENDED];
    BudgetRow row = { 0 };
    for (ThreadState state = 0; state < THREAD_ENDED; state++) {
        gains[state] = gain(&booked->state_ns[state], totals->state_ns[state], G_MAXINT64);
        row.wall_ns += gains[state];
    }
    row.run_ns = gains[THREAD_RUNNING];
    row.wait_ns = gains[THREAD_WAITING];
    row.halted_ns = gains[THREAD_HALTED];
    row.blocked_ns = gains[THREAD_BLOCKED];
    row.quota_ns = gain(&booked->quota_ns, totals->quota_ns, row.wait_ns);
    book_parts(&row, booked, totals);
    return row;
}

static void blank_unknowns(BudgetRow *budget, const Closing *closing)
{
    if (!closing->knows_quota)
        budget->quota_ns = UNKNOWN;
    if (!closing->knows_entries)
        budget->guest_ns = budget->exit_ns = budget->vmm_ns = budget->poll_ns = UNKNOWN;
    if (closing->blanks.halts)
        budget->halted_ns = budget->blocked_ns = UNKNOWN;
    if (closing->blanks.vmm)
        budget->vmm_ns = UNKNOWN;
    if (closing->blanks.poll)
        budget->poll_ns = UNKNOWN;
}

static void book_thread(Books *books, const Reading *reading, const Closing *closing)
{
    Account *account = find_owned_account(books, reading->slot);
    const Owner *owner = &account->owner;
    Totals *booked = &account->booked;
    // It slept through the readings that passed it over.
    if (account->is_read && account->state <= THREAD_HALTED)
        booked->state_ns[account->state] += excess(books->notebook.cut_ns, account->read_ns);
    mark_read(account, reading, closing->time_ns);

    BudgetRow budget = book_times(booked, &reading->totals);
    blame_add_wait(books->blame, owner, budget.wait_ns - budget.quota_ns);
    blank_unknowns(&budget, closing);
    budget.vcpu = owner->vcpu;
    if (budget.vcpu && budget.wall_ns)
        writer_add(books->writer, &budget);

    UsageRow usage = {
        .tenant = owner->tenant,
        .role = books->roles[owner->role],
        .cpu_ns = budget.run_ns,
        .wait_ns = budget.wait_ns,
        .quota_ns = budget.quota_ns,
        .switches = gain(&booked->switches, reading->totals.switches, G_MAXINT64),
        .migrations = gain(&booked->migrations, reading->totals.migrations, G_MAXINT64),
    };
    if (usage.cpu_ns || usage.wait_ns || usage.switches || usage.migrations)
        writer_add(books->writer, &usage);
}

// Detail

static void add_open_exit(Books *books, const Account *account, int count)
{
    if (account->exit.reason)
        exit_sums_add_open(books->exits, account->owner.tenant,
                           books->clerk.exit_name(books->clerk.data, account->exit.reason),
                           &account->exit.times, count);
}

static void book_open_exit(Books *books, const Reading *reading)
{
    Account *account = find_account(books, reading->slot);
    add_open_exit(books, account, -1);
    account->exit = reading->exit;
    add_open_exit(books, account, 1);
}

static void book_tally(Books *books, const TallyReading *reading)
{
    uint64_t key = reading->now.key;
    ExitReason reason = key ^ exit_key(key >> EXIT_KEY_SHIFT, 0);
    exit_sums_add_tally(
        books->exits, find_owned_account(books, key >> EXIT_KEY_SHIFT)->owner.tenant,
        books->clerk.exit_name(books->clerk.data, reason), &reading->now, &reading->before);
}

// Gives a CPU the thread's time up to these totals.
static void place(Books *books, Account *account, unsigned cpu, uint64_t run_ns, uint64_t wait_ns)
{
    const uint64_t *booked_ns = account->booked.state_ns;
    PlacementRow row = {
        .tenant = account->owner.tenant,
        .cpu = cpu,
        .run_ns = gain(&account->placed_run_ns, lesser(run_ns, booked_ns[THREAD_RUNNING]), run_ns),
        .wait_ns =
            gain(&account->placed_wait_ns, lesser(wait_ns, booked_ns[THREAD_WAITING]), wait_ns),
    };
    if (row.run_ns || row.wait_ns)
        writer_add(books->writer, &row);
}

static void place_rest(Books *books, Account *account)
{
    place(books, account, account->cpu, G_MAXINT64, G_MAXINT64);
}

static void book_blame(Books *books, Owner victim, const Note *note)
{
    Slot slot = note->blame.culprit;
    Cause cause = CAUSE_UNATTRIBUTED;
    RowId tenant = 0;
    if (slot == SLOT_IDLE) {
        cause = CAUSE_WAKEUP;
    } else if (slot == SLOT_FORCED_IDLE) {
        cause = CAUSE_FORCED_IDLE;
    } else if (slot != SLOT_UNKNOWN) {
        const Owner *culprit = &find_owned_account(books, slot)->owner;
        cause = blame_cause(&victim, culprit);
        tenant = culprit->tenant;
    }
    blame_add_sample(books->blame, &victim, cause, tenant, (int64_t)note->blame.weight_ns);
}

// A wait that ended just after a reading may be told of twice.
static void pass_on_wait(Books *books, const Note *note)
{
    Account *account = find_owned_account(books, note->slot);
    uint64_t start_ns = greater(note->wait.start_ns, account->waited_until_ns);
    if (start_ns >= note->wait.end_ns || !books->clerk.waited)
        return;
    account->waited_until_ns = note->wait.end_ns;
    books->clerk.waited(books->clerk.data, account->owner.tenant, note->cpu, (int64_t)start_ns,
                        (int64_t)note->wait.end_ns);
}

static int earlier_wait_first(const void *left, const void *right)
{
    const Note *a = left, *b = right;
    return (a->wait.start_ns > b->wait.start_ns) - (a->wait.start_ns < b->wait.start_ns);
}

// Whether a stay went on past the thread's reading, so that its time is not all booked yet.
static bool is_stay_ahead(const Account *account, const Note *note)
{
    const uint64_t *booked_ns = account->booked.state_ns;
    return account->state != THREAD_ENDED && (note->stay.run_ns > booked_ns[THREAD_RUNNING] ||
                                              note->stay.wait_ns > booked_ns[THREAD_WAITING]);
}

// It keeps the notes of the stays that the next reading has to finish.
static void book_notes(Books *books)
{
    unsigned kept = 0;
    for (unsigned i = 0; i < books->notes->len; i++) {
        const Note *note = &g_array_index(books->notes, Note, i);
        Account *account = find_owned_account(books, note->slot);
        if (note->kind == NOTE_BLAME) {
            book_blame(books, account->owner, note);
            continue;
        }
        place(books, account, note->cpu, note->stay.run_ns, note->stay.wait_ns);
        if (is_stay_ahead(account, note))
            g_array_index(books->notes, Note, kept++) = *note;
    }
    g_array_set_size(books->notes, kept);
    // The reading notes the open waits before the ring has given up the earlier ones.
    g_array_sort(books->waits, earlier_wait_first);
    for (unsigned i = 0; i < books->waits->len; i++)
        pass_on_wait(books, &g_array_index(books->waits, Note, i));
}

static void close_detail(Books *books)
{
    for (unsigned slot = 0; slot < books->accounts->len; slot++)
        place_rest(books, find_account(books, slot));
    blame_flush(books->blame);
    exit_sums_flush(books->exits);
}

void books_flush(Books *books, const Closing *closing)
{
    const Reading *readings = (const Reading *)books->readings->data;
    for (unsigned i = 0; i < books->readings->len; i++)
        book_thread(books, &readings[i], closing);
    book_notes(books);
    for (unsigned i = 0; i < books->tallies->len; i++)
        book_tally(books, &g_array_index(books->tallies, TallyReading, i));
    for (unsigned i = 0; i < books->readings->len; i++) {
        if (closing->ends_detail || readings[i].state == THREAD_ENDED)
            book_open_exit(books, &readings[i]);
        if (readings[i].state == THREAD_ENDED)
            place_rest(books, find_account(books, readings[i].slot));
    }
    if (closing->ends_detail)
        close_detail(books);
    begin_interval(books, closing->time_ns, closing->ends_detail);
}
