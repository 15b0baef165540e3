#include "host/collect/ledger/ledger.h"

#include "host/collect/ledger/blocks.h"
#include "host/collect/ledger/losses.h"
#include "host/collect/ledger/overflow.h"
#include "host/collect/ledger/owners.h"
#include "host/collect/ledger/probe.h"
#include "host/collect/ledger/stall_logs.h"
#include "host/ledger/deltas.h"
#include "host/ledger/exit_names.h"
#include "host/ledger/machine.h"
#include "mapping/kernel_file.h"

// The period of blame doubles while samples come faster than this, and halves when they are few.
enum {
    MOST_PERIOD_NS = 1 << 28,
    SAMPLES_PER_S = 5000,
    SAMPLES_PER_CPU_S = 100,
};

// Between ticks the ledger looks this often whether KVM has come, whether so many threads have
// ended that a further reading should free their slots, and whether there have been stalls.
enum {
    WATCH_MS = 250,
    FREE_PER_ENDED = 8,
    FEW_ENDED = 256,
};

// Where events have gone missing, an open span of this length is checked against the kernel.
#define SUSPECT_SPAN_NS 1000000

struct Ledger {
    Collection *collection;
    Probe *probe;
    Owners *owners;
    Deltas *deltas;
    Overflow *overflow;
    Blocks *blocks;
    StallLogs *stall_logs;
    GHashTable *exit_names;     // NameId by ExitReason
    ExitCounts *recorded_exits; // beside the probe's; NULL until a guest has been entered
    GArray *ended_slots;        // found so by the last reading
    GArray *cooling_slots;      // by the one before
    uint64_t ended_count;       // the kernel's, at the last reading
    uint64_t sample_count;      // in this interval, of the samples that the period bounds
    uint64_t *checked_ns;       // by CPU: the reading at which it was last asked who runs there
    Losses losses;
    Losses recorded_losses;
    GArray *watchers;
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

uint64_t ledger_run_ns(const Ledger *ledger, Slot slot)
{
    if (slot < SLOT_FIRST_THREAD || slot >= ledger->probe->slot_count)
        return 0;
    Thread thread = probe_copy_thread(ledger->probe, slot).thread;
    return thread_run_ns(&thread, clock_now_ns(CLOCK_MONOTONIC));
}

Slot ledger_find_vcpu(const Ledger *ledger, uint64_t address)
{
    const Probe *probe = ledger->probe;
    for (Slot slot = SLOT_FIRST_THREAD, end = probe_slot_end(probe); address && slot < end; slot++)
        if (probe->threads[slot].vcpu == address &&
            probe->threads[slot].thread.schedule.state != THREAD_ENDED)
            return slot;
    return SLOT_UNKNOWN;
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

bool ledger_is_logging_dirty(const Ledger *ledger, pid_t vcpu_tid)
{
    return probe_is_logging_dirty(ledger->probe, vcpu_tid);
}

void ledger_watch(Ledger *ledger, const LedgerWatcher *watcher)
{
    g_array_append_vals(ledger->watchers, watcher, 1);
}

// Calls a function of each watcher that has it.
#define CALL_WATCHERS(ledger, function, ...)                                                       \
    for (guint i = 0; i < (ledger)->watchers->len; i++) {                                          \
        const LedgerWatcher *watcher = &g_array_index((ledger)->watchers, LedgerWatcher, i);       \
        if (watcher->function)                                                                     \
            watcher->function(watcher->data, ##__VA_ARGS__);                                       \
    }

// What the deltas and the probe ask

static Owner find_owner(void *ledger, Slot slot)
{
    return ledger_owner(ledger, slot);
}

static NameId find_exit_name(void *ledger, ExitReason reason)
{
    return ledger_exit_name(ledger, reason);
}

static void on_wait_sample(void *data, RowId tenant, int cpu, int64_t start_ns, int64_t end_ns)
{
    const Ledger *ledger = data;
    CALL_WATCHERS(ledger, on_wait, tenant, cpu, start_ns, end_ns);
}

static pid_t find_host_tid(void *data, Slot slot)
{
    return (pid_t)((Ledger *)data)->probe->threads[slot].identity.tid;
}

static NameId find_thread_name(void *data, Slot slot)
{
    const Ledger *ledger = data;
    char name[16];
    g_snprintf(name, sizeof(name), "%.15s", ledger->probe->threads[slot].identity.name);
    return *name ? writer_epoch_name(ledger->collection->writer, name) : 0;
}

// A thread's own name stands in for that of a process that has gone.
static NameId find_process_name(void *data, Slot slot)
{
    const Ledger *ledger = data;
    const Identity *identity = &ledger->probe->threads[slot].identity;
    char name[64];
    if (identity->tid == identity->pid ||
        !kernel_file_peek(name, sizeof(name), "/proc/%u/comm", identity->pid))
        return find_thread_name(data, slot);
    return *g_strchomp(name) ? writer_epoch_name(ledger->collection->writer, name) : 0;
}

static void on_stall_span(void *data, const StallSpan *span)
{
    const Ledger *ledger = data;
    CALL_WATCHERS(ledger, on_stall, span, find_host_tid(data, span->runner));
}

static Owner find_client(void *data, Slot slot, RowId victim, int64_t weight_ns)
{
    const Ledger *ledger = data;
    for (guint i = 0; i < ledger->watchers->len; i++) {
        const LedgerWatcher *watcher = &g_array_index(ledger->watchers, LedgerWatcher, i);
        if (watcher->find_client)
            return watcher->find_client(watcher->data, slot, victim, weight_ns);
    }
    return (Owner){ 0 };
}

static int on_sample(void *data, void *record, G_GNUC_UNUSED size_t size)
{
    Ledger *ledger = data;
    const WaitSample *sample = record;
    if (sample->kind == SAMPLE_SLEEP) {
        blocks_add_sample(ledger->blocks, record);
        return 0;
    }
    if (sample->kind == SAMPLE_STALL && !sample->stall.is_quota)
        stall_logs_want(ledger->stall_logs, sample->cpu, sample->stall.start_ns,
                        sample->stall.end_ns);
    ledger->sample_count += sample->kind == SAMPLE_PLACEMENT ||
                            (sample->kind == SAMPLE_BLAME && !sample->blame.is_forced);
    deltas_add_sample(ledger->deltas, sample);
    return 0;
}

static int on_event(void *data, void *record, G_GNUC_UNUSED size_t size)
{
    Ledger *ledger = data;
    const LedgerEvent *event = record;
    TenantMap *tenants = ledger->collection->tenants;
    if (event->kind == EVENT_VCPU)
        ledger_owner(ledger, event->slot);
    else if (event->kind == EVENT_MOVED)
        probe_follow_move(ledger->probe, event->pid);
    else if (event->kind == EVENT_CGROUP_MADE)
        tenant_map_add_cgroup(tenants, event->cgroup_id, ((const CgroupEvent *)event)->path);
    else if (event->kind == EVENT_CGROUP_REMOVED)
        tenant_map_remove_cgroup(tenants, event->cgroup_id);
    return 0;
}

// Reading

// A thread that seems stalled may have come on its CPU unseen, if that has not switched since.
static void check_stall(Ledger *ledger, const Schedule *seen, uint64_t time_ns)
{
    unsigned cpu = seen->cpu;
    if (seen->state != THREAD_WAITING || !waits_have_stall(&seen->waits, time_ns) ||
        ledger->checked_ns[cpu] == time_ns)
        return;
    ledger->checked_ns[cpu] = time_ns;
    if (cpu_last_switch_ns(&ledger->probe->cpus[cpu]) + SUSPECT_SPAN_NS < time_ns)
        probe_check_cpu(ledger->probe, cpu);
}

// Returns whether it is a thread that has had exits, and has now ended.
static bool read_thread(Ledger *ledger, Slot slot, uint64_t time_ns)
{
    Probe *probe = ledger->probe;
    const LiveThread *live = &probe->threads[slot];
    if (!__atomic_load_n(&live->identity.tid, __ATOMIC_ACQUIRE) ||
        !deltas_want_thread(ledger->deltas, slot, &live->thread.schedule))
        return false;

    const Schedule *seen = &live->thread.schedule;
    check_stall(ledger, seen, time_ns);
    if (!schedule_is_asleep(seen) && probe->cpus[seen->cpu].gaps &&
        seen->since_ns + SUSPECT_SPAN_NS < time_ns)
        probe_check_awake(probe, slot);

    Thread thread = probe_copy_thread(probe, slot).thread;
    const Schedule *schedule = &thread.schedule;
    uint64_t throttle_clock = 0;
    if (schedule->state == THREAD_WAITING && schedule->throttle_group)
        throttle_clock = probe_throttle_clock(probe, schedule->throttle_group, time_ns);
    deltas_read_thread(ledger->deltas, slot, &thread, &probe->cpus[schedule->cpu], time_ns,
                       throttle_clock);
    if (schedule->state == THREAD_WAITING &&
        waits_have_stall(&schedule->waits,
                         time_ns - wait_quota_ns(schedule, time_ns, throttle_clock)))
        stall_logs_want(ledger->stall_logs, schedule->cpu, schedule->waits.start_ns, time_ns);
    if (schedule->state != THREAD_ENDED)
        return false;
    g_array_append_val(ledger->ended_slots, slot);
    return thread.budget.sequence;
}

static void read_exits(Ledger *ledger)
{
    const Probe *probe = ledger->probe;
    if (!probe_has_entries(probe))
        return;
    ledger->recorded_exits = ledger->recorded_exits ?: g_new0(ExitCounts, probe->exit_count);
    for (unsigned i = 0; i < probe->exit_count; i++)
        if (probe->exits[i].key)
            deltas_read_exits(ledger->deltas, &probe->exits[i], &ledger->recorded_exits[i]);
}

static void take_reading(Ledger *ledger, uint64_t time_ns, bool ends_detail)
{
    Probe *probe = ledger->probe;
    bool are_exits_due = ends_detail;
    ledger->ended_count = probe->counters->ended_slots;
    probe_check_core_scheduling(probe);
    for (Slot slot = SLOT_FIRST_THREAD, end = probe_slot_end(probe); slot < end; slot++) {
        are_exits_due |= read_thread(ledger, slot, time_ns);
        blocks_read(ledger->blocks, slot, time_ns);
    }
    overflow_read(ledger->overflow, time_ns);
    probe->sampling->cut_ns = time_ns;
    if (ends_detail)
        probe->sampling->detail_ns = time_ns;
    if (are_exits_due)
        read_exits(ledger);
    ledger->losses = losses_read(probe, time_ns);
}

static void read_ledger(void *state, const Tick *tick)
{
    Ledger *ledger = state;
    take_reading(ledger, ledger->collection->origin_ns + tick->end_ns, tick->ends_detail);
}

// Flushing

static void release_exits(Ledger *ledger)
{
    const Probe *probe = ledger->probe;
    if (!ledger->recorded_exits)
        return;
    for (unsigned i = 0; i < probe->exit_count; i++) {
        ExitCounts *counts = &probe->exits[i];
        if (counts->key && probe->threads[counts->key >> EXIT_KEY_SHIFT].identity.tid == 0) {
            ledger->recorded_exits[i] = (ExitCounts){ 0 };
            *counts = (ExitCounts){ .key = counts->key };
            __atomic_store_n(&counts->key, 0, __ATOMIC_RELEASE);
        }
    }
}

// Wait samples and CPU samples that name a slot may still come in the interval after its thread was
// found gone.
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
        release_exits(ledger);
    for (unsigned i = 0; i < due->len; i++) {
        deltas_forget(ledger->deltas, slots[i]);
        blocks_forget(ledger->blocks, slots[i]);
        owners_forget(ledger->owners, slots[i]);
        probe_release_slot(ledger->probe, slots[i]);
    }
    ledger->cooling_slots = ledger->ended_slots;
    ledger->ended_slots = g_array_set_size(due, 0);
}

static void adapt_period(Ledger *ledger, const Tick *tick)
{
    double wanted = (double)(SAMPLES_PER_S + SAMPLES_PER_CPU_S * ledger->probe->cpu_count) *
                    (double)(tick->end_ns - tick->start_ns) / NS_PER_S;
    uint64_t period_ns = ledger->probe->sampling->period_ns;
    double count = (double)ledger->sample_count;
    if (count < wanted / 4 && period_ns > LEAST_PERIOD_NS)
        period_ns /= 2;
    for (int i = 0; i < 3 && count > wanted * (1 << i) && period_ns < MOST_PERIOD_NS; i++)
        period_ns *= 2;
    ledger->probe->sampling->period_ns = deltas_sampling(ledger->deltas)->period_ns = period_ns;
    ledger->sample_count = 0;
}

static IntervalEnd describe_end(const Probe *probe, uint64_t time_ns, bool ends_detail)
{
    return (IntervalEnd){
        .time_ns = time_ns,
        .ends_detail = ends_detail,
        .knows_quota = probe->knows_quota,
        .knows_entries = probe_has_entries(probe),
        .unknowns.halts = !probe->kvm.knows_halts,
    };
}

static void record_reading(Ledger *ledger, const IntervalEnd *end)
{
    probe_drain(ledger->probe);
    blocks_flush(ledger->blocks, end->time_ns);
    deltas_flush(ledger->deltas, end);
    stall_logs_flush(ledger->stall_logs, end->time_ns);
    overflow_flush(ledger->overflow);
    losses_record(&ledger->losses, &ledger->recorded_losses, ledger->collection->writer,
                  end->knows_quota);
    release_slots(ledger);
}

static void flush_ledger(void *state, const Tick *tick)
{
    Ledger *ledger = state;
    uint64_t time_ns = ledger->collection->origin_ns + tick->end_ns;
    IntervalEnd end = describe_end(ledger->probe, time_ns, tick->ends_detail);
    record_reading(ledger, &end);
    adapt_period(ledger, tick);
}

// Between ticks

// Its rows add up with those of the next tick.
static void read_early(Ledger *ledger, IntervalEnd end)
{
    end.time_ns = greater(clock_now_ns(CLOCK_MONOTONIC), ledger->probe->sampling->cut_ns);
    take_reading(ledger, end.time_ns, false);
    CALL_WATCHERS(ledger, before_reuse);
    record_reading(ledger, &end);
}

// A VM may have begun before the hooks, so its time until then is recorded as not seen.
static void add_kvm(Ledger *ledger)
{
    g_autoptr(GError) fault = NULL;
    IntervalEnd unseen = describe_end(ledger->probe, 0, false);
    if (!probe_add_kvm(ledger->probe, ledger->collection->writer, &fault))
        writer_warn_onward(ledger->collection->writer, 0, "%s", fault->message);
    read_early(ledger, unseen);
    CALL_WATCHERS(ledger, on_kvm);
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
        read_early(ledger, describe_end(ledger->probe, 0, false));
    probe_drain(ledger->probe);
    stall_logs_rescue(ledger->stall_logs, clock_now_ns(CLOCK_MONOTONIC));
    return G_SOURCE_CONTINUE;
}

// Opening and closing

static void start_ledger(void *state)
{
    Ledger *ledger = state;
    uint64_t time_ns = ledger->collection->origin_ns;
    deltas_sampling(ledger->deltas)->period_ns = LEAST_PERIOD_NS;
    take_reading(ledger, time_ns, true);
    probe_drain(ledger->probe); // of the samples from before the window, which opening drops
    ledger->sample_count = 0;
    deltas_open(ledger->deltas, time_ns);
    blocks_open(ledger->blocks, time_ns);
    overflow_open(ledger->overflow);
    ledger->recorded_losses = ledger->losses;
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
    g_clear_pointer(&ledger->stall_logs, stall_logs_free);
    g_clear_pointer(&ledger->blocks, blocks_free);
    g_clear_pointer(&ledger->overflow, overflow_free);
    g_clear_pointer(&ledger->probe, probe_free);
    owners_free(ledger->owners);
    deltas_free(ledger->deltas);
    g_hash_table_unref(ledger->exit_names);
    g_free(ledger->recorded_exits);
    g_free(ledger->checked_ns);
    g_array_unref(ledger->ended_slots);
    g_array_unref(ledger->cooling_slots);
    g_array_unref(ledger->watchers);
    g_free(ledger);
}

static void *open_ledger(Collection *collection, GError **error)
{
    Ledger *ledger = g_new0(Ledger, 1);
    ledger->collection = collection;
    ledger->owners = owners_new(collection->tenants);
    DeltaCallbacks callbacks = {
        .owner = find_owner,
        .exit_name = find_exit_name,
        .on_wait_sample = on_wait_sample,
        .find_client = find_client,
        .thread_name = find_thread_name,
        .stalls = { find_host_tid, find_process_name, on_stall_span },
        .data = ledger,
    };
    ledger->deltas = deltas_new(collection->writer, &callbacks);
    ledger->exit_names = g_hash_table_new(NULL, NULL);
    ledger->ended_slots = g_array_new(false, false, sizeof(Slot));
    ledger->cooling_slots = g_array_new(false, false, sizeof(Slot));
    ledger->watchers = g_array_new(false, false, sizeof(LedgerWatcher));
    ledger->probe = probe_new(collection, tenant_map_hierarchy(collection->tenants)->id,
                              &(ProbeHandlers){ on_sample, on_event, ledger }, error);
    if (!ledger->probe) {
        free_ledger(ledger);
        return NULL;
    }
    ledger->overflow = overflow_new(collection, ledger->probe, ledger->owners, ledger->deltas);
    ledger->stall_logs = stall_logs_new(collection, ledger->probe, &callbacks);
    ledger->blocks = blocks_new(collection, ledger->probe, ledger->deltas);
    ledger->checked_ns = g_new0(uint64_t, ledger->probe->cpu_count);
    writer_set_meta(collection->writer, field_figure("stalls", 1));
    writer_set_meta(collection->writer, field_figure("knows_threads", 1));
    if (!ledger->probe->knows_quota)
        writer_warn(collection->writer, "this kernel's throttling cannot be traced, so a wait for "
                                        "quota is blamed on whoever ran meanwhile");
    collection->ledger = ledger;
    // A tenant can be named only while it lives, and some will not see the first reading.
    for (Slot slot = SLOT_FIRST_THREAD, end = probe_slot_end(ledger->probe); slot < end; slot++)
        if (ledger_owner(ledger, slot).role == ROLE_VCPU)
            blocks_adopt_vcpu(ledger->blocks, slot);
    return ledger;
}

const Source ledger_source = {
    .name = "ledger",
    .provides = PART_LEDGER | PART_USAGE_ROWS,
    .needs = PART_TENANTS,
    .uses = PART_RESOLVER,
    .open = open_ledger,
    .start = start_ledger,
    .read = read_ledger,
    .flush = flush_ledger,
    .stop = stop_ledger,
    .free = free_ledger,
};
