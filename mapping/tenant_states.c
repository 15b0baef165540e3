#include "mapping/tenant_states.h"

#include "base/clock.h"
#include "mapping/process_state.h"

enum {
    CHANGES_KEPT = 64,
    FRESH_LOOK_MS = 100,
    BALLOON_SILENCE_MS = 1200, // while a balloon moves, QEMU says so once a second
};

typedef struct {
    int64_t time_ns;
    TenantState state;
} StateChange;

// A tenant is taken to run until its first change.
typedef struct {
    const Tenant *tenant;
    GArray *changes;

    bool has_libvirt;
    TenantState libvirts;
    TenantState seen;
    bool is_logging_dirty;
    TenantState latest; // what the last look showed, even one that was not kept
    int64_t looked_ns;

    StateReason balloon; // none unless it moves
    int64_t balloon_ns;  // when it last did
    int64_t inflated_bytes;
    int64_t deflated_bytes;
} History;

struct TenantStates {
    Registry *registry;
    const Hierarchy *hierarchy;
    const char *proc;
    GHashTable *histories; // by Tenant
};

static void history_free(void *data)
{
    History *history = data;
    g_array_unref(history->changes);
    g_free(history);
}

static StateChange last_change(const History *history)
{
    const GArray *changes = history->changes;
    return changes->len ? g_array_index(changes, StateChange, changes->len - 1)
                        : (StateChange){ 0 };
}

// libvirt knows better whether QEMU has paused a VM, but not what was done behind its back.
static TenantState judge(const History *history)
{
    TenantState seen = history->seen;
    if (history->tenant->is_gone)
        return (TenantState){ STATE_RUNNING };
    if (seen.reason == REASON_FROZEN || seen.reason == REASON_STOPPED)
        return seen;
    if (history->has_libvirt && history->libvirts.kind != STATE_RUNNING)
        return history->libvirts;
    if (seen.reason == REASON_OUT || (seen.kind != STATE_RUNNING && !history->has_libvirt))
        return seen;
    if (history->is_logging_dirty)
        return (TenantState){ STATE_MIGRATING, REASON_DIRTY_LOGGING };
    return (TenantState){ history->balloon ? STATE_BALLOONING : STATE_RUNNING, history->balloon };
}

static void note_change(History *history, int64_t time_ns)
{
    StateChange last = last_change(history);
    StateChange change = { MAX(time_ns, last.time_ns), judge(history) };
    if (states_equal(change.state, last.state))
        return;
    if (history->changes->len == CHANGES_KEPT)
        g_array_remove_index(history->changes, 0);
    g_array_append_val(history->changes, change);
}

// Nothing tells us that a balloon has come to rest.
static void catch_up(History *history, int64_t time_ns)
{
    int64_t rest_ns = history->balloon_ns + BALLOON_SILENCE_MS * NS_PER_MS;
    if (history->balloon && time_ns >= rest_ns) {
        history->balloon = REASON_NONE;
        note_change(history, rest_ns);
    }
}

static History *find_history(TenantStates *states, const Tenant *tenant)
{
    History *history = g_hash_table_lookup(states->histories, tenant);
    if (!history) {
        history = g_new(History, 1);
        *history = (History){ tenant, g_array_new(false, false, sizeof(StateChange)) };
        g_hash_table_insert(states->histories, (void *)tenant, history);
    }
    if (history->balloon)
        catch_up(history, clock_now_ns(CLOCK_MONOTONIC));
    return history;
}

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    TenantStates *states = data;
    if (event == TENANT_GONE && g_hash_table_contains(states->histories, tenant))
        note_change(find_history(states, tenant), clock_now_ns(CLOCK_MONOTONIC));
    else if (event == TENANT_FORGOTTEN)
        g_hash_table_remove(states->histories, tenant);
}

TenantStates *tenant_states_new(Registry *registry, const Hierarchy *hierarchy, const char *proc)
{
    TenantStates *states = g_new(TenantStates, 1);
    *states = (TenantStates){ registry, hierarchy, proc,
                              g_hash_table_new_full(NULL, NULL, NULL, history_free) };
    registry_watch(registry, on_tenant, states);
    return states;
}

void tenant_states_free(TenantStates *states)
{
    registry_unwatch(states->registry, on_tenant, states);
    g_hash_table_unref(states->histories);
    g_free(states);
}

// What libvirt says

// A migration that libvirt has seen end is over, whatever the last look showed.
void tenant_states_set_libvirts(TenantStates *states, const Tenant *vm, TenantState state,
                                int64_t time_ns)
{
    History *history = find_history(states, vm);
    if (history->libvirts.kind == STATE_MIGRATING && state.kind != STATE_MIGRATING) {
        history->seen = (TenantState){ STATE_RUNNING };
        history->is_logging_dirty = false;
    }
    history->has_libvirt = true;
    history->libvirts = state;
    note_change(history, time_ns);
}

void tenant_states_move_balloon(TenantStates *states, const Tenant *vm, int64_t bytes,
                                int64_t time_ns)
{
    History *history = find_history(states, vm);
    history->balloon = bytes > 0 ? REASON_INFLATING : REASON_DEFLATING;
    history->balloon_ns = time_ns;
    *(bytes > 0 ? &history->inflated_bytes : &history->deflated_bytes) += ABS(bytes);
    note_change(history, time_ns);
}

// What it said last holds until the next look.
void tenant_states_lose_libvirt(TenantStates *states, const Tenant *vm)
{
    History *history = find_history(states, vm);
    history->seen = last_change(history).state;
    history->has_libvirt = false;
}

// Looking

static TenantState read_state(const TenantStates *states, History *history)
{
    history->looked_ns = clock_now_ns(CLOCK_MONOTONIC);
    return history->latest = process_state_read(states->proc, states->hierarchy, history->tenant);
}

void tenant_states_look(TenantStates *states, const Tenant *tenant, const StateClues *clues)
{
    if (!tenant_has_state(tenant) || tenant->is_gone)
        return;
    History *history = find_history(states, tenant);
    TenantState seen = read_state(states, history);
    // One that ran between two looks was paused twice.
    if (clues->ran_ns && seen.kind == STATE_PAUSED && history->seen.kind == STATE_PAUSED) {
        history->seen = (TenantState){ STATE_RUNNING };
        note_change(history, clues->ran_ns);
    }
    history->seen = seen;
    history->is_logging_dirty = clues->is_logging_dirty;
    note_change(history, judge(history).kind == STATE_PAUSED ? clues->since_ns : clues->until_ns);
}

TenantState tenant_states_get(TenantStates *states, const Tenant *tenant)
{
    return g_hash_table_contains(states->histories, tenant)
               ? last_change(find_history(states, tenant)).state
               : (TenantState){ STATE_RUNNING };
}

// Spans

static void each_spell(const History *history, int64_t from_ns, int64_t to_ns, StateFunc *func,
                       void *data)
{
    for (unsigned i = history->changes->len; i > 0 && to_ns > from_ns; i--) {
        const StateChange *change = &g_array_index(history->changes, StateChange, i - 1);
        int64_t state_ns = to_ns - MAX(change->time_ns, from_ns);
        if (state_ns > 0 && change->state.kind != STATE_RUNNING)
            func(history->tenant, change->state, state_ns, 0, data);
        to_ns = MIN(to_ns, change->time_ns);
    }
}

typedef struct {
    TenantState state;
    int64_t state_ns;
} Spell;

static void keep_longest(G_GNUC_UNUSED const Tenant *tenant, TenantState state, int64_t state_ns,
                         G_GNUC_UNUSED int64_t bytes, void *data)
{
    Spell *longest = data;
    if (state_ns > longest->state_ns)
        *longest = (Spell){ state, state_ns };
}

// What this look finds is not kept, since nothing says when it began.
TenantState tenant_states_during(TenantStates *states, const Tenant *tenant, int64_t from_ns,
                                 int64_t to_ns)
{
    History *history = find_history(states, tenant);
    Spell longest = { 0 };
    each_spell(history, from_ns, to_ns, keep_longest, &longest);
    if (longest.state_ns || !tenant_has_state(tenant) || tenant->is_gone)
        return longest.state;
    History now = *history;
    bool is_fresh = clock_now_ns(CLOCK_MONOTONIC) - history->looked_ns < FRESH_LOOK_MS * NS_PER_MS;
    now.seen = is_fresh ? history->latest : read_state(states, history);
    return judge(&now);
}

static void take_bytes(const History *history, StateReason reason, int64_t *bytes, StateFunc *func,
                       void *data)
{
    if (*bytes)
        func(history->tenant, (TenantState){ STATE_BALLOONING, reason }, 0, *bytes, data);
    *bytes = 0;
}

void tenant_states_take(TenantStates *states, int64_t from_ns, int64_t to_ns, StateFunc *func,
                        void *data)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, states->histories);
    for (History *history; g_hash_table_iter_next(&iterator, NULL, (void **)&history);) {
        catch_up(history, to_ns);
        each_spell(history, from_ns, to_ns, func, data);
        take_bytes(history, REASON_INFLATING, &history->inflated_bytes, func, data);
        take_bytes(history, REASON_DEFLATING, &history->deflated_bytes, func, data);
    }
}
