// What each tenant has in memory, who takes it away, and why a tenant is short of it.

#include "host/collect/memory/memory.h"

#include "host/collect/ledger/kvm_hooks.h"
#include "host/collect/ledger/ledger.h"
#include "host/collect/memory/hooks.h"
#include "host/collect/memory/limit.h"
#include "host/collect/memory/shortages.h"
#include "mapping/kernel_file.h"

#include <unistd.h>

#define LEAST_LOSS_NS NS_PER_MS // in an interval, for the tenant's limit to be read

static const char *const cause_names[UNMAP_CAUSES] = {
    [UNMAP_RECLAIM] = "reclaim",       [UNMAP_KSM] = "ksm",         [UNMAP_NUMA] = "numa",
    [UNMAP_COMPACTION] = "compaction", [UNMAP_BALLOON] = "balloon", [UNMAP_OTHER] = "other",
};

// A tenant that has stalled for memory in this interval.
typedef struct {
    TenantId tenant;
    Shortage shortage;
    int64_t blocked_ns;
} Victim;

// Pages that reclaim took from a VM. Their culprits are known once the interval has ended.
typedef struct {
    TenantId vm;
    uint64_t limit;
    Figure count;
    Figure bytes;
} Eviction;

struct Memory {
    Collection *collection;
    Readings *readings;
    Shortages *shortages;
    MemoryHooks *hooks; // may be NULL
    GHashTable *victims;
    GArray *evictions;
};

static Victim *get_victim(Memory *memory, TenantId tenant)
{
    Victim *victim = g_hash_table_lookup(memory->victims, &tenant);
    if (!victim) {
        victim = g_new(Victim, 1);
        *victim = (Victim){ tenant, shortages_explain(memory->shortages, tenant) };
        g_hash_table_insert(memory->victims, &victim->tenant, victim);
    }
    return victim;
}

void memory_blame(Memory *memory, RowId victim, int64_t blocked_ns, MemoryCulpritFunc *func,
                  void *data)
{
    MemoryCulprits culprits = NO_MEMORY_CULPRITS;
    if (memory) {
        Victim *known = get_victim(memory, victim);
        known->blocked_ns += blocked_ns;
        culprits = known->shortage.culprits;
    }
    for (unsigned i = 0; i < culprits.count; i++)
        func(culprits.parts[i].tenant, memory_culprits_split(&culprits, i, blocked_ns), data);
}

RowId memory_culprit(Memory *memory, RowId victim)
{
    return memory ? get_victim(memory, victim)->shortage.culprits.parts[0].tenant : 0;
}

static TenantId find_owner(const Memory *memory, Slot slot)
{
    return slot == SLOT_UNKNOWN ? 0 : ledger_owner(memory->collection->ledger, slot).tenant;
}

static void on_reclaim(const void *key, const void *value, void *data)
{
    Memory *memory = data;
    const ReclaimKey *where = key;
    const ReclaimSums *sums = value;
    TenantId allocator = find_owner(memory, (Slot)where->slot);
    shortages_add_reclaim(memory->shortages, where->limit, allocator, (Figure)sums->count,
                          (Figure)sums->pages * getpagesize());
    readings_hurry(memory->readings, allocator);
}

static void on_unmap(const void *key, const void *value, void *data)
{
    Memory *memory = data;
    Writer *writer = memory->collection->writer;
    const UnmapKey *why = key;
    const UnmapSums *sums = value;
    const Tenant *vm = tenant_map_find_vm(memory->collection->tenants, (pid_t)why->host_pid, 0);
    if (!vm) // it has no vCPU yet
        return;
    readings_hurry(memory->readings, vm->id);
    if (why->is_shortage) {
        Eviction eviction = { vm->id, why->limit, (Figure)sums->count, (Figure)sums->bytes };
        g_array_append_val(memory->evictions, eviction);
        shortages_add_victim(memory->shortages, why->limit, vm->id);
        return;
    }
    TenantId culprit = find_owner(memory, why->slot);
    g_autofree char *thread = g_strndup(sums->thread, sizeof sums->thread);
    writer_add(writer, &(UnmapRow){
                           .tenant = vm->id,
                           .cause = writer_name(writer, cause_names[why->cause]),
                           .culprit = culprit == vm->id ? 0 : culprit,
                           .process = *thread ? writer_epoch_name(writer, thread) : 0,
                           .count = (Figure)sums->count,
                           .bytes = (Figure)sums->bytes,
                       });
}

static void take_counts(void *state)
{
    Memory *memory = state;
    if (!memory->hooks)
        return;
    memory_hooks_take_reclaims(memory->hooks, on_reclaim, memory);
    memory_hooks_take_unmaps(memory->hooks, on_unmap, memory);
}

static void add_eviction_rows(Memory *memory, const Eviction *eviction)
{
    Writer *writer = memory->collection->writer;
    MemoryCulprits culprits =
        shortages_explain_at(memory->shortages, eviction->vm, eviction->limit).culprits;
    for (unsigned i = 0; i < culprits.count; i++) {
        UnmapRow row = { .tenant = eviction->vm,
                         .cause = writer_name(writer, cause_names[UNMAP_RECLAIM]),
                         .culprit = culprits.parts[i].tenant,
                         .count = memory_culprits_split(&culprits, i, eviction->count),
                         .bytes = memory_culprits_split(&culprits, i, eviction->bytes) };
        writer_add(writer, &row);
    }
}

static void add_shortage_rows(Writer *writer, const Victim *victim, int64_t lost_ns)
{
    const MemoryCulprits *culprits = &victim->shortage.culprits;
    ShortageRow row = { .tenant = victim->tenant,
                        .cause = writer_name(writer, victim->shortage.cause),
                        .limit_bytes = UNKNOWN,
                        .reason = writer_name(writer, culprits->reason) };
    if (victim->shortage.cgroup) {
        MemoryLimit limit = memory_limit_read(victim->shortage.cgroup);
        row.cgroup = writer_epoch_name(writer, victim->shortage.cgroup);
        row.setting = writer_name(writer, limit.setting);
        row.limit_bytes = limit.bytes;
    }
    for (unsigned i = 0; i < culprits->count; i++) {
        row.culprit = culprits->parts[i].tenant;
        row.lost_ns = memory_culprits_split(culprits, i, lost_ns);
        writer_add(writer, &row);
    }
}

// Advice to raise a limit needs to know whether the host has room.
static void note_available_memory(Writer *writer)
{
    char text[256];
    if (kernel_file_peek(text, sizeof text, "/proc/meminfo"))
        writer_set_meta(writer, field_figure("memory_available_bytes",
                                             kernel_text_figure(text, "MemAvailable", 1024)));
}

// Pressure also has the time that a tenant spends reclaiming, in which it is not blocked.
static void add_victims_rows(Memory *memory, const Tick *tick)
{
    for (const GList *link = readings_list(memory->readings); link; link = link->next) {
        const TenantMemory *known = link->data;
        if (known->pressure >= NOTABLE_PRESSURE && known->read_ns == tick->end_ns)
            get_victim(memory, known->tenant->id);
    }
    bool has_rows = false;
    FOR_EACH_VALUE(Victim, victim, memory->victims) {
        const TenantMemory *known = readings_find(memory->readings, victim->tenant);
        double pressure = known && known->read_ns == tick->end_ns ? known->pressure : 0;
        int64_t pressure_ns = (int64_t)(pressure * (double)(tick->end_ns - tick->start_ns));
        int64_t lost_ns = MAX(victim->blocked_ns, pressure_ns);
        if (!known || lost_ns < LEAST_LOSS_NS)
            continue;
        add_shortage_rows(memory->collection->writer, victim, lost_ns);
        readings_hurry(memory->readings, victim->tenant);
        has_rows = true;
    }
    if (has_rows)
        note_available_memory(memory->collection->writer);
}

static void load_hooks(void *state)
{
    Memory *memory = state;
    Writer *writer = memory->collection->writer;
    g_autoptr(GError) fault = NULL;
    take_counts(memory);
    g_clear_pointer(&memory->hooks, memory_hooks_free);
    memory->hooks = memory_hooks_new(memory->collection, &fault);
    if (!memory->hooks)
        writer_warn_onward(writer, 0, "%s", fault->message);
    // Without KVM there is no guest, and so nothing is missed.
    bool follows = memory->hooks && (memory_hooks_follow_unmaps(memory->hooks) || !kvm_is_loaded());
    writer_set_meta(writer, field_figure("measures_unmaps", follows));
    writer_set_meta(writer, field_figure("measures_reclaim", memory->hooks != NULL));
}

static void *memory_open(Collection *collection, GError **error G_GNUC_UNUSED)
{
    Memory *memory = collection->memory = g_new(Memory, 1);
    *memory = (Memory){
        .collection = collection,
        .readings = readings_new(collection),
        .victims = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
        .evictions = g_array_new(false, false, sizeof(Eviction)),
    };
    memory->shortages = shortages_new(memory->readings, collection->writer);
    if (collection->ledger)
        load_hooks(memory);
    writer_set_meta(collection->writer, field_figure("measures_memory", 1));
    writer_set_meta(collection->writer, field_text("memory_mount", hierarchy_get_memory()->mount));
    return memory;
}

static void memory_start(void *state)
{
    Memory *memory = state;
    if (memory->hooks) {
        memory_hooks_take_reclaims(memory->hooks, NULL, NULL);
        memory_hooks_take_unmaps(memory->hooks, NULL, NULL);
        ledger_watch(memory->collection->ledger,
                     &(LedgerWatcher){ memory, take_counts, load_hooks });
    }
    readings_start(memory->readings);
}

// Others ask for culprits in their flush, so those in motion are read now.
static void memory_read(void *state, const Tick *tick)
{
    Memory *memory = state;
    take_counts(memory);
    shortages_advance(memory->shortages, tick->end_ns);
    readings_take_hurried(memory->readings, tick);
    g_hash_table_remove_all(memory->victims);
}

static void memory_flush(void *state, const Tick *tick)
{
    Memory *memory = state;
    readings_take_due(memory->readings, tick);
    for (unsigned i = 0; i < memory->evictions->len; i++)
        add_eviction_rows(memory, &g_array_index(memory->evictions, Eviction, i));
    g_array_set_size(memory->evictions, 0);
    add_victims_rows(memory, tick);
}

static void memory_stop(void *state)
{
    Memory *memory = state;
    g_clear_pointer(&memory->hooks, memory_hooks_free);
}

static void memory_free(void *state)
{
    Memory *memory = state;
    memory_stop(memory);
    memory->collection->memory = NULL;
    g_array_unref(memory->evictions);
    g_hash_table_unref(memory->victims);
    shortages_free(memory->shortages);
    readings_free(memory->readings);
    g_free(memory);
}

const Source memory_source = {
    .name = "memory",
    .needs = PART_TENANTS,
    .uses = PART_LEDGER,
    .open = memory_open,
    .start = memory_start,
    .read = memory_read,
    .flush = memory_flush,
    .stop = memory_stop,
    .free = memory_free,
};
