#include "host/collect/indirect/indirect.h"

#include "host/collect/indirect/jobs.h"
#include "host/collect/ledger/ledger.h"
#include "host/recording/tally.h"
#include "mapping/tenant_map.h"

// Any tenant's packets may cut into any other's threads, so a loss is stored by name only if it
// comes to one part in this many of the interval.
enum {
    LEAST_LOSS_PARTS = 500
};

// A thread of the host's that has worked for tenants.
typedef struct {
    uint64_t start_run_ns; // as of the start of the interval; 0 in its first
    GArray *works;         // of IndirectWork, in this interval
    int64_t works_ns;
    uint32_t draw;
} Agent;

struct Indirect {
    Collection *collection;
    Jobs *jobs;
    GHashTable *agents; // by slot
    Tally *losses;      // of PacketBlameRow
    int64_t start_ns;   // of the interval, on CLOCK_MONOTONIC
    NameId kinds[WORK_KINDS];
};

static void agent_free(void *data)
{
    Agent *agent = data;
    g_array_unref(agent->works);
    g_free(agent);
}

static Agent *find_agent(Indirect *indirect, Slot slot)
{
    Agent *agent = g_hash_table_lookup(indirect->agents, GUINT_TO_POINTER(slot));
    if (!agent) {
        agent = g_new(Agent, 1);
        *agent = (Agent){ .works = g_array_new(false, false, sizeof(IndirectWork)) };
        g_hash_table_insert(indirect->agents, GUINT_TO_POINTER(slot), agent);
    }
    return agent;
}

static void add_loss(Indirect *indirect, const IndirectWork *work, RowId victim, int64_t run_ns,
                     int64_t wait_ns)
{
    PacketBlameRow row = { victim, work->client, work->interface, work->path, run_ns, wait_ns };
    if (work->kind == WORK_SOFTIRQ && victim != work->client && victim != HOST_TENANT)
        tally_add(indirect->losses, (const int64_t *)&row);
}

void indirect_add(Indirect *indirect, const IndirectWork *work)
{
    const Collection *collection = indirect->collection;
    writer_add(collection->writer,
               &(IndirectRow){ work->client, indirect->kinds[work->kind], work->cpu_ns });
    if (work->thread < SLOT_FIRST)
        return;
    RowId owner = ledger_owner(collection->ledger, work->thread).tenant;
    if (owner != HOST_TENANT) {
        add_loss(indirect, work, owner, work->cpu_ns, 0);
        return;
    }
    Agent *agent = find_agent(indirect, work->thread);
    g_array_append_vals(agent->works, work, 1);
    agent->works_ns += work->cpu_ns;
}

// For how long it has run in this interval. Where that is not known this errs high, so that too
// little is blamed on tenants, and never too much.
static int64_t agent_run_ns(const Indirect *indirect, const Agent *agent, Slot slot)
{
    int64_t run_ns =
        (int64_t)(ledger_run_ns(indirect->collection->ledger, slot) - agent->start_run_ns);
    return MAX(MIN(run_ns, clock_now_ns(CLOCK_MONOTONIC) - indirect->start_ns), agent->works_ns);
}

// Steps of the golden ratio spread any number of draws evenly over the agent's run time.
static const IndirectWork *draw_work(Agent *agent, int64_t run_ns)
{
    agent->draw += 0x9e3779b9;
    int64_t point_ns = (int64_t)((__int128)run_ns * agent->draw >> 32);
    for (unsigned i = 0; i < agent->works->len; i++) {
        const IndirectWork *work = &g_array_index(agent->works, IndirectWork, i);
        point_ns -= work->cpu_ns;
        if (point_ns < 0)
            return work;
    }
    return NULL;
}

static const IndirectWork *find_main_work(const Agent *agent, int64_t run_ns)
{
    for (unsigned i = 0; i < agent->works->len; i++)
        if (g_array_index(agent->works, IndirectWork, i).cpu_ns > run_ns / 2)
            return &g_array_index(agent->works, IndirectWork, i);
    return NULL;
}

// A stall has no weight, and just one culprit, who is not left to chance.
static Owner find_client(void *state, Slot slot, RowId victim, int64_t weight_ns)
{
    Indirect *indirect = state;
    Agent *agent = g_hash_table_lookup(indirect->agents, GUINT_TO_POINTER(slot));
    if (!agent || !agent->works_ns)
        return (Owner){ 0 };
    int64_t run_ns = agent_run_ns(indirect, agent, slot);
    const IndirectWork *work = weight_ns ? draw_work(agent, run_ns) : find_main_work(agent, run_ns);
    const Tenant *client =
        work ? tenant_map_get(indirect->collection->tenants, work->client) : NULL;
    if (!client)
        return (Owner){ 0 };
    add_loss(indirect, work, victim, 0, weight_ns);
    return (Owner){ client->id, client->kind, ROLE_TASK };
}

static void *indirect_open(Collection *collection, GError **error)
{
    Jobs *jobs = jobs_new(collection, error);
    if (!jobs)
        return NULL;
    Indirect *indirect = g_new(Indirect, 1);
    *indirect = (Indirect){
        .collection = collection,
        .jobs = jobs,
        .agents = g_hash_table_new_full(NULL, NULL, NULL, agent_free),
        .losses = tally_new(series_get(SERIES_PACKET_BLAME)),
        .kinds = { [WORK_SOFTIRQ] = writer_name(collection->writer, "softirq"),
                   [WORK_WRITEBACK] = writer_name(collection->writer, "writeback"),
                   [WORK_PAGE_IN] = writer_name(collection->writer, "page-in") },
    };
    writer_set_meta(collection->writer, field_figure("knows_indirect", 1));
    return collection->indirect = indirect;
}

static void take_jobs(void *state)
{
    Indirect *indirect = state;
    jobs_take(indirect->jobs, indirect_add, indirect);
}

static void follow_kvm(void *state)
{
    jobs_follow_kvm(((Indirect *)state)->jobs);
}

static void indirect_start(void *state)
{
    Indirect *indirect = state;
    indirect->start_ns = indirect->collection->origin_ns;
    jobs_take(indirect->jobs, NULL, NULL);
    ledger_watch(indirect->collection->ledger,
                 &(LedgerWatcher){ indirect, take_jobs, follow_kvm, .find_client = find_client });
}

static void indirect_read(void *state, const Tick *tick G_GNUC_UNUSED)
{
    take_jobs(state);
}

// Returns whether the agent's thread has ended, which starts its slot's run time afresh.
static gboolean renew_agent(void *slot, void *value, void *ledger)
{
    Agent *agent = value;
    uint64_t before_ns = agent->start_run_ns;
    agent->start_run_ns = ledger_run_ns(ledger, GPOINTER_TO_UINT(slot));
    agent->works_ns = 0;
    g_array_set_size(agent->works, 0);
    return !agent->start_run_ns || agent->start_run_ns < before_ns;
}

// The ledger has flushed, and so has asked about all the waits of the interval.
static void indirect_flush(void *state, const Tick *tick)
{
    Indirect *indirect = state;
    const Collection *collection = indirect->collection;
    for (size_t i = 0; i < tally_count(indirect->losses); i++) {
        const PacketBlameRow *row = (const PacketBlameRow *)tally_row(indirect->losses, i);
        if (row->run_ns + row->wait_ns >= (tick->end_ns - tick->start_ns) / LEAST_LOSS_PARTS)
            writer_add_row(collection->writer, SERIES_PACKET_BLAME, row);
    }
    tally_clear(indirect->losses);
    g_hash_table_foreach_remove(indirect->agents, renew_agent, collection->ledger);
    indirect->start_ns = collection->origin_ns + tick->end_ns;
}

static void indirect_stop(void *state)
{
    jobs_stop(((Indirect *)state)->jobs);
}

static void indirect_free(void *state)
{
    Indirect *indirect = state;
    jobs_free(indirect->jobs);
    g_hash_table_unref(indirect->agents);
    tally_free(indirect->losses);
    g_free(indirect);
}

const Source indirect_source = {
    .name = "indirect",
    .provides = PART_INDIRECT,
    .needs = PART_TENANTS | PART_LEDGER,
    .open = indirect_open,
    .start = indirect_start,
    .read = indirect_read,
    .flush = indirect_flush,
    .stop = indirect_stop,
    .free = indirect_free,
};
