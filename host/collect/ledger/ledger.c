#include "host/collect/ledger/ledger.h"

#include "host/collect/ledger/overflow.h"
#include "host/collect/ledger/owners.h"
#include "host/collect/ledger/probe.h"
#include "host/ledger/deltas.h"
#include "host/ledger/exit_names.h"
#include "host/ledger/machine.h"

// The period of blame doubles while notes come faster than this, and halves when they are few.
enum {
    MOST_PERIOD_NS = 1 << 28,
    NOTES_PER_S = 5000,
    NOTES_PER_CPU_S = 100,
};

// Between ticks the ledger looks this often whether KVM has come, and whether so many threads have
// ended that a further reading should free their slots.
enum {
    WATCH_MS = 250,
    FREE_PER_ENDED = 8,
    FEW_ENDED = 256,
};

// Where events have gone missing, an open span of this length is checked against the kernel.
#define SUSPECT_SPAN_NS 1000000

// What the kernel has lost, in the order of loss_names.
typedef struct {
    uint64_t counts[7];
} Losses;

static const char *const loss_names[] = {
    "switches_missed", "events_without_room", "wait_samples_lost",    "tenant_news_lost",
    "exits_lost",      "unknown_thread_ns",   "throttle_clocks_lost",
};

enum {
    LOSS_UNKNOWN_NS = 5
};

struct Ledger {
    Collection *collection;
    Probe *probe;
    Owners *owners;
    Books *books;
    Overflow *overflow;
    GHashTable *exit_names;    // NameId by ExitReason
    ExitTally *booked_tallies; // beside the probe's
    GArray *ended_slots;       // found so by the last reading
    GArray *cooling_slots;     // by the one before
    uint64_t ended_count;      // the kernel's, at the last reading
    uint64_t note_count;       // in this interval, of the notes that the period bounds
    Losses losses;
    Losses booked_losses;
    WaitFunc *on_wait;
    void *on_wait_data;
    GHookList before_reuse;
    GHookList on_kvm;
    guint watch_timer;
};

// What other sources ask

bool ledger_share(const Ledger *ledger, struct bpf_object *object, GError **error)
{
    return probe_share(ledger->probe, object, error);
}

Owner ledger_owner(Ledger *ledger, Slot slot)
{
    const Probe *probe = ledger->probe;
    const Identity *identity = &probe->threads[slot < probe->slot_count ? slot : 0].identity;
    if (slot_is_overflow(slot) ? !identity->cgroup_id : !identity->tid)
        return (Owner){ HOST_TENANT, TENANT_HOST, ROLE_TASK };
    return owners_find(ledger->owners, slot, identity);
}

NameId ledger_exit_name(Ledger *ledger, ExitReason reason)
{
    void *key = GSIZE_TO_POINTER(reason);
    NameId name = (NameId)GPOINTER_TO_SIZE(g_hash_table_lookup(ledger->exit_names, key));
    if (name || !reason)
        return name;
    name =
        writer_name(ledger->collection->writer, exit_name(reason, ledger->probe->kvm.exit_format));
    g_hash_table_insert(ledger->exit_names, key, GSIZE_TO_POINTER(name));
    return name;
}

void ledger_on_wait(Ledger *ledger, WaitFunc *func, void *data)
{
    ledger->on_wait = func;
    ledger->on_wait_data = data;
}

static void add_hook(GHookList *hooks, LedgerFunc *func, void *data)
{
    GHook *hook = g_hook_alloc(hooks);
    hook->func = func;
    hook->data = data;
    g_hook_append(hooks, hook);
}

void ledger_before_reuse(Ledger *ledger, LedgerFunc *func, void *data)
{
    add_hook(&ledger->before_reuse, func, data);
}

void ledger_on_kvm(Ledger *ledger, LedgerFunc *func, void *data)
{
    add_hook(&ledger->on_kvm, func, data);
}

// What the books and the probe ask

static Owner clerk_owner(void *ledger, Slot slot)
{
    return ledger_owner(ledger, slot);
}

static NameId clerk_exit_name(void *ledger, ExitReason reason)
{
    return ledger_exit_name(ledger, reason);
}

static void clerk_waited(void *data, RowId tenant, int cpu, int64_t start_ns, int64_t end_ns)
{
    const Ledger *ledger = data;
    if (ledger->on_wait)
        ledger->on_wait(ledger->on_wait_data, tenant, cpu, start_ns, end_ns);
}

static void on_note(void *data, const Note *note)
{
    Ledger *ledger = data;
    ledger->note_count +=
        note->kind == NOTE_STAY || (note->kind == NOTE_BLAME && !note->blame.is_forced);
    books_add_note(ledger->books, note);
}

static void on_news(void *data, const News *news)
{
    Ledger *ledger = data;
    TenantMap *tenants = ledger->collection->tenants;
    if (news->kind == NEWS_VCPU)
        ledger_owner(ledger, news->slot);
    else if (news->kind == NEWS_MOVED)
        probe_follow_move(ledger->probe, news->pid);
    else if (news->kind == NEWS_CGROUP_MADE)
        tenant_map_add_cgroup(tenants, news->cgroup_id, ((const CgroupNews *)news)->path);
    else if (news->kind == NEWS_CGROUP_REMOVED)
        tenant_map_remove_cgroup(tenants, news->cgroup_id);
}

// Reading

// Returns whether it is a thread that has had exits, and has now ended.
static bool read_thread(Ledger *ledger, Slot slot, uint64_t time_ns)
{
    Probe *probe = ledger->probe;
    const LiveThread *live = &probe->threads[slot];
    if (!__atomic_load_n(&live->identity.tid, __ATOMIC_ACQUIRE) ||
        !books_want_thread(ledger->books, slot, &live->thread.schedule))
        return false;

    const Schedule *seen = &live->thread.schedule;
    if (!schedule_is_asleep(seen) && probe->cpus[seen->cpu].gaps &&
        seen->since_ns + SUSPECT_SPAN_NS < time_ns)
        probe_check_awake(probe, slot);

    Thread thread = probe_copy_thread(probe, slot);
    const Schedule *schedule = &thread.schedule;
    uint64_t throttle_clock = 0;
    if (schedule->state == THREAD_WAITING && schedule->throttle_group)
        throttle_clock = probe_throttle_clock(probe, schedule->throttle_group, time_ns);
    books_read_thread(ledger->books, slot, &thread, &probe->cpus[schedule->cpu], time_ns,
                      throttle_clock);
    if (schedule->state != THREAD_ENDED)
        return false;
    g_array_append_val(ledger->ended_slots, slot);
    return thread.budget.sequence;
}

static void read_tallies(Ledger *ledger)
{
    const Probe *probe = ledger->probe;
    if (!probe_has_entries(probe))
        return;
    for (unsigned i = 0; i < probe->tally_count; i++)
        if (probe->tallies[i].key)
            books_read_tally(ledger->books, &probe->tallies[i], &ledger->booked_tallies[i]);
}

static Losses read_losses(const Probe *probe, uint64_t time_ns)
{
    uint64_t gaps = 0, unknown_ns = 0;
    for (unsigned i = 0; i < probe->cpu_count; i++) {
        const Cpu *cpu = &probe->cpus[i];
        gaps += cpu->gaps;
        unknown_ns += cpu->unknown_ns;
        if (cpu->current <= SLOT_HIDDEN && cpu->log_end)
            unknown_ns += excess(time_ns, cpu_last_switch_ns(cpu));
    }
    const Counters *counters = probe->counters;
    return (Losses){ { gaps, counters->slots_refused, counters->lost_notes, counters->lost_news,
                       counters->lost_exits, unknown_ns, counters->lost_clocks } };
}

static void take_reading(Ledger *ledger, uint64_t time_ns, bool ends_detail)
{
    Probe *probe = ledger->probe;
    bool are_tallies_due = ends_detail;
    ledger->ended_count = probe->counters->ended_slots;
    probe_check_core_scheduling(probe);
    for (Slot slot = SLOT_FIRST_THREAD, end = probe_slot_end(probe); slot < end; slot++)
        are_tallies_due |= read_thread(ledger, slot, time_ns);
    overflow_read(ledger->overflow, time_ns);
    probe->notebook->cut_ns = time_ns;
    if (ends_detail)
        probe->notebook->detail_ns = time_ns;
    if (are_tallies_due)
        read_tallies(ledger);
    ledger->losses = read_losses(probe, time_ns);
}

static void read_ledger(void *state, const Tick *tick)
{
    Ledger *ledger = state;
    take_reading(ledger, ledger->collection->origin_ns + tick->end_ns, tick->ends_detail);
}

// Flushing

static void release_tallies(Ledger *ledger)
{
    const Probe *probe = ledger->probe;
    if (!probe_has_entries(probe))
        return;
    for (unsigned i = 0; i < probe->tally_count; i++) {
        ExitTally *tally = &probe->tallies[i];
        if (tally->key && probe->threads[tally->key >> EXIT_KEY_SHIFT].identity.tid == 0) {
            ledger->booked_tallies[i] = (ExitTally){ 0 };
            *tally = (ExitTally){ .key = tally->key };
            __atomic_store_n(&tally->key, 0, __ATOMIC_RELEASE);
        }
    }
}

// Notes and samples that name a slot may still come in the interval after its thread was found
// gone.
static void release_slots(Ledger *ledger)
{
    GArray *due = ledger->cooling_slots;
    const Slot *slots = (const Slot *)due->data;
    bool had_exits = false;
    for (unsigned i = 0; i < due->len; i++) {
        LiveThread *live = &ledger->probe->threads[slots[i]];
        had_exits |= live->thread.budget.sequence != 0;
        live->identity.tid = 0;
    }
    if (had_exits)
        release_tallies(ledger);
    for (unsigned i = 0; i < due->len; i++) {
        books_forget(ledger->books, slots[i]);
        owners_forget(ledger->owners, slots[i]);
        probe_release_slot(ledger->probe, slots[i]);
    }
    ledger->cooling_slots = ledger->ended_slots;
    ledger->ended_slots = g_array_set_size(due, 0);
}

static void adapt_period(Ledger *ledger, const Tick *tick)
{
    double wanted = (double)(NOTES_PER_S + NOTES_PER_CPU_S * ledger->probe->cpu_count) *
                    (double)(tick->end_ns - tick->start_ns) / NS_PER_S;
    uint64_t period_ns = ledger->probe->notebook->period_ns;
    double count = (double)ledger->note_count;
    if (count < wanted / 4 && period_ns > LEAST_PERIOD_NS)
        period_ns /= 2;
    for (int i = 0; i < 3 && count > wanted * (1 << i) && period_ns < MOST_PERIOD_NS; i++)
        period_ns *= 2;
    ledger->probe->notebook->period_ns = books_notebook(ledger->books)->period_ns = period_ns;
    ledger->note_count = 0;
}

// The time of threads that the kernel hid, or that had not even an overflow slot, is still CPU
// time: the host's.
static void book_losses(Ledger *ledger)
{
    Writer *writer = ledger->collection->writer;
    for (size_t i = 0; i < G_N_ELEMENTS(loss_names); i++) {
        Figure gain = (Figure)excess(ledger->losses.counts[i], ledger->booked_losses.counts[i]);
        ledger->booked_losses.counts[i] += gain;
        if (gain)
            writer_count(writer, loss_names[i], gain);
        if (gain && i == LOSS_UNKNOWN_NS)
            writer_add(writer, &(UsageRow){ HOST_TENANT, writer_name(writer, "task"), gain, 0,
                                            ledger->probe->knows_quota ? 0 : UNKNOWN });
    }
}

static Closing describe_closing(const Probe *probe, uint64_t time_ns, bool ends_detail)
{
    return (Closing){
        .time_ns = time_ns,
        .ends_detail = ends_detail,
        .knows_quota = probe->knows_quota,
        .knows_entries = probe_has_entries(probe),
        .blanks.halts = !probe->kvm.knows_halts,
    };
}

static void book_reading(Ledger *ledger, const Closing *closing)
{
    probe_drain(ledger->probe);
    books_flush(ledger->books, closing);
    overflow_flush(ledger->overflow);
    book_losses(ledger);
    release_slots(ledger);
}

static void flush_ledger(void *state, const Tick *tick)
{
    Ledger *ledger = state;
    uint64_t time_ns = ledger->collection->origin_ns + tick->end_ns;
    Closing closing = describe_closing(ledger->probe, time_ns, tick->ends_detail);
    book_reading(ledger, &closing);
    adapt_period(ledger, tick);
}

// Between ticks

// Its rows add up with those of the next tick. The clock is rounded down, so it cannot pass that.
static void read_early(Ledger *ledger, Closing closing)
{
    closing.time_ns = greater(g_get_monotonic_time() * 1000, ledger->probe->notebook->cut_ns);
    take_reading(ledger, closing.time_ns, false);
    g_hook_list_invoke(&ledger->before_reuse, false);
    book_reading(ledger, &closing);
}

// A VM may have begun before the hooks, so its time until then is booked as not seen.
static void add_kvm(Ledger *ledger)
{
    g_autoptr(GError) fault = NULL;
    Closing unseen = describe_closing(ledger->probe, 0, false);
    if (!probe_add_kvm(ledger->probe, ledger->collection->writer, &fault))
        writer_warn_onward(ledger->collection->writer, 0, "%s", fault->message);
    ledger->booked_tallies = g_new0(ExitTally, ledger->probe->tally_count);
    read_early(ledger, unseen);
    g_hook_list_invoke(&ledger->on_kvm, false);
}

static bool are_slots_due(const Ledger *ledger)
{
    const Probe *probe = ledger->probe;
    uint64_t ended =
        probe->counters->ended_slots - ledger->ended_count + ledger->cooling_slots->len;
    uint64_t spare = excess(probe->slot_count - SLOT_FIRST_THREAD, probe->holdings->total);
    return ended > greater(spare / FREE_PER_ENDED, FEW_ENDED);
}

static gboolean on_watch_timer(void *data)
{
    Ledger *ledger = data;
    if (ledger->probe->awaits_kvm && kvm_is_loaded())
        add_kvm(ledger);
    else if (are_slots_due(ledger))
        read_early(ledger, describe_closing(ledger->probe, 0, false));
    return G_SOURCE_CONTINUE;
}

// Opening and closing

static void start_ledger(void *state)
{
    Ledger *ledger = state;
    uint64_t time_ns = ledger->collection->origin_ns;
    books_notebook(ledger->books)->period_ns = LEAST_PERIOD_NS;
    take_reading(ledger, time_ns, true);
    probe_drain(ledger->probe); // of the notes from before the window, which opening drops
    ledger->note_count = 0;
    books_open(ledger->books, time_ns);
    overflow_open(ledger->overflow);
    ledger->booked_losses = ledger->losses;
    ledger->watch_timer = g_timeout_add(WATCH_MS, on_watch_timer, ledger);
}

static void stop_ledger(void *state)
{
    Ledger *ledger = state;
    g_clear_handle_id(&ledger->watch_timer, g_source_remove);
    probe_detach(ledger->probe);
}

static void free_ledger(void *state)
{
    Ledger *ledger = state;
    g_clear_handle_id(&ledger->watch_timer, g_source_remove);
    g_clear_pointer(&ledger->overflow, overflow_free);
    g_clear_pointer(&ledger->probe, probe_free);
    owners_free(ledger->owners);
    books_free(ledger->books);
    g_hash_table_unref(ledger->exit_names);
    g_free(ledger->booked_tallies);
    g_array_unref(ledger->ended_slots);
    g_array_unref(ledger->cooling_slots);
    g_hook_list_clear(&ledger->before_reuse);
    g_hook_list_clear(&ledger->on_kvm);
    g_free(ledger);
}

static Ledger *ledger_new(Collection *collection)
{
    Ledger *ledger = g_new0(Ledger, 1);
    ledger->collection = collection;
    ledger->owners = owners_new(collection->tenants);
    ledger->books = books_new(collection->writer,
                              &(Clerk){ clerk_owner, clerk_exit_name, clerk_waited, ledger });
    ledger->exit_names = g_hash_table_new(NULL, NULL);
    ledger->ended_slots = g_array_new(false, false, sizeof(Slot));
    ledger->cooling_slots = g_array_new(false, false, sizeof(Slot));
    g_hook_list_init(&ledger->before_reuse, sizeof(GHook));
    g_hook_list_init(&ledger->on_kvm, sizeof(GHook));
    return ledger;
}

static void *open_ledger(Collection *collection, GError **error)
{
    Ledger *ledger = ledger_new(collection);
    ledger->probe = probe_new(collection, tenant_map_hierarchy(collection->tenants)->id,
                              &(ProbeHandlers){ on_note, on_news, ledger }, error);
    if (!ledger->probe) {
        free_ledger(ledger);
        return NULL;
    }
    ledger->overflow = overflow_new(collection, ledger->probe, ledger->owners, ledger->books);
    ledger->booked_tallies = g_new0(ExitTally, ledger->probe->tally_count);
    if (!ledger->probe->knows_quota)
        writer_warn(collection->writer, "this kernel's throttling cannot be traced, so a wait for "
                                        "quota is blamed on whoever ran meanwhile");
    // A tenant can be named only while it lives, and some will not see the first reading.
    for (Slot slot = SLOT_FIRST_THREAD, end = probe_slot_end(ledger->probe); slot < end; slot++)
        ledger_owner(ledger, slot);
    return collection->ledger = ledger;
}

const Source ledger_source = {
    .name = "ledger",
    .open = open_ledger,
    .start = start_ledger,
    .read = read_ledger,
    .flush = flush_ledger,
    .stop = stop_ledger,
    .free = free_ledger,
};
