// Records the time that VMs and containers spend paused, migrating or being ballooned.
//
// libvirt announces most of that. The rest shows only in files, so those are read for a tenant that
// has just gone quiet, and for a few of the other quiet ones in turn.

#include "host/collect/ledger/ledger.h"
#include "host/recording/tally.h"
#include "mapping/tenant_map.h"

enum {
    URGENT_LOOKS = 32, // in an interval
    ROUTINE_LOOKS = 6,
    // A VM is quiet if each of its vCPUs slept outside its guest's halts for this part of an
    // interval. A container is if it did not run, and it is busy if it ran for this part.
    QUIET_PERCENT = 10,
    STILL_PERCENT = 90, // of an interval; a VM that was quiet for less has run in it
    BUSY_PERCENT = 2,
    REASON_PATIENCE_MS = 1000,
};

typedef struct {
    const Tenant *tenant;
    GList link;
    bool is_new; // it has not been looked at, or seen to run
    bool was_busy;
    bool is_look_urgent;
    bool is_logging_dirty;
} Watched;

typedef struct {
    Collection *collection;
    GHashTable *watched; // by Tenant
    GQueue turns;        // the same, the one that was looked at last at the end
    Tally *usages;       // of the interval, sorted
    Tally *budgets;
    Tally *blocks;
} States;

// What the scheduler showed of a tenant in an interval.
typedef struct {
    int64_t cpu_ns;
    int64_t quiet_ns;
} Activity;

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    States *states = data;
    Watched *watched = g_hash_table_lookup(states->watched, tenant);
    if (event == TENANT_ADDED && tenant_has_state(tenant)) {
        watched = g_new(Watched, 1);
        *watched = (Watched){ tenant, { watched }, .is_new = true };
        g_hash_table_insert(states->watched, (void *)tenant, watched);
        g_queue_push_head_link(&states->turns, &watched->link);
    } else if (event == TENANT_GONE && watched) {
        g_queue_unlink(&states->turns, &watched->link);
        g_hash_table_remove(states->watched, tenant);
    }
}

// Without the ledger, only a whole interval of sleep shows.
static int64_t find_blocked_ns(const States *states, const Vcpu *vcpu, int64_t interval_ns)
{
    size_t i = tally_find(states->budgets, vcpu->id);
    const BudgetRow *row =
        i < tally_count(states->budgets) ? (const BudgetRow *)tally_row(states->budgets, i) : NULL;
    if (!row || row->vcpu != vcpu->id)
        return interval_ns;
    return row->blocked_ns != UNKNOWN ? row->blocked_ns : row->run_ns ? 0 : interval_ns;
}

static Activity find_activity(const States *states, const Tenant *tenant, int64_t interval_ns)
{
    Activity activity = { .quiet_ns = interval_ns };
    for (size_t i = tally_find(states->usages, tenant->id); i < tally_count(states->usages); i++) {
        const UsageRow *row = (const UsageRow *)tally_row(states->usages, i);
        if (row->tenant != tenant->id)
            break;
        activity.cpu_ns += MAX(row->cpu_ns, 0);
    }
    if (!tenant->host_pid && activity.cpu_ns)
        activity.quiet_ns = 0;
    for (unsigned i = 0; tenant->host_pid && i < tenant->vcpus->len; i++) {
        const Vcpu *vcpu = &g_array_index(tenant->vcpus, Vcpu, i);
        activity.quiet_ns = MIN(activity.quiet_ns, find_blocked_ns(states, vcpu, interval_ns));
    }
    return activity;
}

static bool is_logging_dirty(const States *states, const Tenant *tenant)
{
    const Ledger *ledger = states->collection->ledger;
    return ledger && tenant->host_pid && tenant->vcpus->len &&
           ledger_is_logging_dirty(ledger, g_array_index(tenant->vcpus, Vcpu, 0).host_tid);
}

// Returns whether it is quiet.
static bool note_activity(States *states, Watched *watched, Activity activity, int64_t interval_ns)
{
    const Tenant *tenant = watched->tenant;
    bool is_quiet = activity.quiet_ns >= interval_ns * QUIET_PERCENT / 100;
    bool was_logging_dirty = watched->is_logging_dirty;
    if (activity.cpu_ns)
        watched->is_logging_dirty = is_logging_dirty(states, tenant);
    bool was_running = tenant_map_state(states->collection->tenants, tenant).kind == STATE_RUNNING;
    watched->is_look_urgent |= (is_quiet && (watched->was_busy || watched->is_new)) ||
                               (!was_running && activity.cpu_ns) ||
                               watched->is_logging_dirty != was_logging_dirty;
    watched->is_new = false;
    watched->was_busy =
        !is_quiet && (tenant->host_pid || activity.cpu_ns >= interval_ns * BUSY_PERCENT / 100);
    return is_quiet;
}

// A VMM may also sleep of its own accord, so the ledger's time for a pause is better, if it has
// one.
static int64_t find_paused_ns(const States *states, const Tenant *tenant, int64_t quiet_ns)
{
    NameId paused = writer_name(states->collection->writer, "paused");
    int64_t total_ns = 0;
    for (size_t i = tally_find(states->blocks, tenant->id); i < tally_count(states->blocks); i++) {
        const BlockedRow *row = (const BlockedRow *)tally_row(states->blocks, i);
        if (row->tenant != tenant->id)
            break;
        if (row->vcpu && row->cause == paused)
            total_ns += row->blocked_ns;
    }
    return total_ns > 0 ? MIN(total_ns / MAX(tenant->vcpus->len, 1), quiet_ns) : quiet_ns;
}

static void look_at(States *states, Watched *watched, Activity activity, const Tick *tick)
{
    int64_t origin_ns = states->collection->origin_ns;
    bool was_paused =
        tenant_map_state(states->collection->tenants, watched->tenant).kind == STATE_PAUSED;
    int64_t paused_ns = find_paused_ns(states, watched->tenant, activity.quiet_ns);
    int64_t interval_ns = tick->end_ns - tick->start_ns;
    bool has_run = watched->tenant->host_pid &&
                   activity.cpu_ns >= interval_ns * BUSY_PERCENT / 100 &&
                   activity.quiet_ns < interval_ns * STILL_PERCENT / 100;
    StateClues clues = {
        .since_ns = origin_ns + tick->end_ns - paused_ns,
        .until_ns = origin_ns + tick->start_ns + (was_paused ? paused_ns : 0),
        .ran_ns = has_run ? origin_ns + tick->start_ns : 0,
        .is_logging_dirty = watched->is_logging_dirty,
    };
    tenant_map_look_at_state(states->collection->tenants, watched->tenant, &clues);
    watched->is_look_urgent = false;
    g_queue_unlink(&states->turns, &watched->link);
    g_queue_push_tail_link(&states->turns, &watched->link);
}

static void look_at_some(States *states, const Tick *tick)
{
    int64_t interval_ns = tick->end_ns - tick->start_ns;
    bool is_final = tick->is_last && !states->collection->settings->is_endless;
    unsigned urgent = is_final ? G_MAXUINT : URGENT_LOOKS, routine = ROUTINE_LOOKS;
    GList *next = states->turns.head;
    for (unsigned left = states->turns.length; left > 0; left--) {
        Watched *watched = next->data;
        next = next->next;
        Activity activity = find_activity(states, watched->tenant, interval_ns);
        bool is_quiet = note_activity(states, watched, activity, interval_ns);
        unsigned *allowance = watched->is_look_urgent ? &urgent : is_quiet ? &routine : NULL;
        if (allowance && *allowance > 0) {
            --*allowance;
            look_at(states, watched, activity, tick);
        }
    }
}

// A short recording may end before libvirt has first answered.
static void await_reasons(const States *states)
{
    TenantMap *map = states->collection->tenants;
    for (const GList *link = states->turns.head; link; link = link->next) {
        const Tenant *tenant = ((const Watched *)link->data)->tenant;
        if (!tenant->domain && tenant_map_state(map, tenant).reason == REASON_UNKNOWN) {
            tenant_map_await_libvirt(map, REASON_PATIENCE_MS, NULL);
            return;
        }
    }
}

static void add_row(const Tenant *tenant, TenantState state, int64_t state_ns, int64_t bytes,
                    void *writer)
{
    writer_add(writer, &(StateRow){ tenant->id, writer_name(writer, state_kind_name(state.kind)),
                                    writer_name(writer, state_reason_name(state.reason)), state_ns,
                                    bytes });
}

static void copy_rows(Writer *writer, SeriesId series, Tally *copy)
{
    tally_clear(copy);
    writer_copy_open_rows(writer, series, copy);
    tally_sort(copy);
}

static void states_flush(void *state, const Tick *tick)
{
    States *states = state;
    const Collection *collection = states->collection;
    copy_rows(collection->writer, SERIES_USAGE, states->usages);
    copy_rows(collection->writer, SERIES_BUDGET, states->budgets);
    copy_rows(collection->writer, SERIES_BLOCKED, states->blocks);
    look_at_some(states, tick);
    if (tick->is_last && !collection->settings->is_endless)
        await_reasons(states);
    tenant_map_take_states(collection->tenants, collection->origin_ns + tick->start_ns,
                           collection->origin_ns + tick->end_ns, add_row, collection->writer);
}

static void *states_open(Collection *collection, G_GNUC_UNUSED GError **error)
{
    States *states = g_new(States, 1);
    *states = (States){
        .collection = collection,
        .watched = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .usages = tally_new(series_get(SERIES_USAGE)),
        .budgets = tally_new(series_get(SERIES_BUDGET)),
        .blocks = tally_new(series_get(SERIES_BLOCKED)),
    };
    tenant_map_watch(collection->tenants, on_tenant, states);
    writer_set_meta(collection->writer, field_figure("states", 1));
    return states;
}

static void states_free(void *state)
{
    States *states = state;
    tenant_map_unwatch(states->collection->tenants, on_tenant, states);
    g_hash_table_unref(states->watched);
    tally_free(states->usages);
    tally_free(states->budgets);
    tally_free(states->blocks);
    g_free(states);
}

const Source tenant_states_source = {
    .name = "states",
    .needs = PART_TENANTS,
    .uses = PART_USAGE_ROWS | PART_LEDGER,
    .open = states_open,
    .flush = states_flush,
    .free = states_free,
};
