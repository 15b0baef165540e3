#include "host/collect/ledger/overflow.h"

#include "host/ledger/machine.h"

// Wait samples and CPU samples may still name a slot after the first reading that finds it unused.
enum {
    IDLE_READINGS = 2,
};

typedef struct {
    uint64_t run_ns;
    uint64_t wait_ns;
    uint64_t switches;
} Sums;

// The kernel's sums go on from one holder of a slot to the next.
typedef struct {
    Sums read;
    Sums recorded;
    unsigned idle_readings;
} Account;

struct Overflow {
    Collection *collection;
    Probe *probe;
    Owners *owners;
    Deltas *deltas;
    GHashTable *cgroup_ids; // of the marked tenants, by their ids
    Account accounts[OVERFLOW_SLOTS];
};

// A VM's cgroup may be one that it shares, and its guest cannot make threads or cgroups here.
static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    Overflow *overflow = data;
    void *key = GSIZE_TO_POINTER(tenant->id), *marked;
    bool may_delegate = tenant->kind == TENANT_CONTAINER || tenant->kind == TENANT_SERVICE;
    if (event == TENANT_ADDED && may_delegate && tenant->cgroup && !tenant_is_own(tenant)) {
        const Hierarchy *hierarchy = tenant_map_hierarchy(overflow->collection->tenants);
        uint64_t id = hierarchy_find_id(hierarchy, tenant->cgroup);
        if (!id)
            return;
        g_hash_table_insert(overflow->cgroup_ids, key, GSIZE_TO_POINTER(id));
        probe_mark_cgroup(overflow->probe, id, true);
    } else if (event == TENANT_GONE &&
               g_hash_table_steal_extended(overflow->cgroup_ids, key, NULL, &marked)) {
        probe_mark_cgroup(overflow->probe, GPOINTER_TO_SIZE(marked), false);
    }
}

Overflow *overflow_new(Collection *collection, Probe *probe, Owners *owners, Deltas *deltas)
{
    Overflow *overflow = g_new(Overflow, 1);
    *overflow = (Overflow){ collection, probe, owners, deltas, g_hash_table_new(NULL, NULL) };
    tenant_map_watch(collection->tenants, on_tenant, overflow);
    return overflow;
}

void overflow_free(Overflow *overflow)
{
    tenant_map_unwatch(overflow->collection->tenants, on_tenant, overflow);
    g_hash_table_unref(overflow->cgroup_ids);
    g_free(overflow);
}

// A timeslice that ends between the two loops is left to the next reading.
void overflow_read(Overflow *overflow, uint64_t time_ns)
{
    const Probe *probe = overflow->probe;
    if (!probe->counters->slots_refused)
        return;
    for (unsigned i = 0; i < OVERFLOW_SLOTS; i++) {
        const Schedule *sums = &probe->threads[SLOT_FIRST + i].thread.schedule;
        overflow->accounts[i].read = (Sums){ sums->state_ns[THREAD_RUNNING],
                                             sums->state_ns[THREAD_WAITING], sums->switches };
    }
    for (const Cpu *cpu = probe->cpus; cpu < probe->cpus + probe->cpu_count; cpu++) {
        Slot slot = __atomic_load_n(&cpu->current, __ATOMIC_ACQUIRE);
        if (slot_is_overflow(slot) && cpu->log_end)
            overflow->accounts[slot - SLOT_FIRST].read.run_ns +=
                excess(time_ns, cpu_last_switch_ns(cpu));
    }
}

void overflow_open(Overflow *overflow)
{
    for (unsigned i = 0; i < OVERFLOW_SLOTS; i++)
        overflow->accounts[i].recorded = overflow->accounts[i].read;
}

static void flush_slot(Overflow *overflow, Slot slot)
{
    Account *account = &overflow->accounts[slot - SLOT_FIRST];
    Identity *identity = &overflow->probe->threads[slot].identity;
    UsageRow row = {
        .cpu_ns = take_gain(&account->recorded.run_ns, account->read.run_ns, G_MAXINT64),
        .wait_ns = take_gain(&account->recorded.wait_ns, account->read.wait_ns, G_MAXINT64),
        .quota_ns = UNKNOWN,
        .switches = take_gain(&account->recorded.switches, account->read.switches, G_MAXINT64),
        .migrations = UNKNOWN,
    };
    if (row.cpu_ns || row.wait_ns || row.switches) {
        Owner owner = owners_find(overflow->owners, slot, identity);
        row.tenant = owner.tenant;
        row.role = writer_name(overflow->collection->writer, thread_role_name(owner.role));
        writer_add(overflow->collection->writer, &row);
        account->idle_readings = 0;
    } else if (++account->idle_readings > IDLE_READINGS) {
        deltas_forget(overflow->deltas, slot);
        owners_forget(overflow->owners, slot);
        account->idle_readings = 0;
        __atomic_store_n(&identity->cgroup_id, 0, __ATOMIC_RELEASE);
    }
}

void overflow_flush(Overflow *overflow)
{
    const Probe *probe = overflow->probe;
    if (!probe->counters->slots_refused)
        return;
    for (Slot slot = SLOT_FIRST; slot < SLOT_FIRST_THREAD; slot++)
        if (probe->threads[slot].identity.cgroup_id)
            flush_slot(overflow, slot);
}
