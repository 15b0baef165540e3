#include "host/collect/memory/readings.h"

#include "host/collect/memory/page_walks.h"
#include "mapping/domain.h"
#include "mapping/kernel_file.h"

#include <unistd.h>

#define WALK_PERIOD_NS (10 * NS_PER_S)
#define WALK_LIFE_NS (300 * NS_PER_S)
#define CGROUP_LIFE_NS (60 * NS_PER_S)
#define FAILED_READING_COST 0.1 // of one that succeeds, as for a tenant with no memory cgroup

// A reading takes up to 100 us.
enum {
    ENDLESS_READINGS_PER_S = 6,
    ENDLESS_FIRST_READINGS = 128,
    READINGS_PER_S = 32,
    FIRST_READINGS = 2048,
    MOST_READINGS_AT_ONCE = 512,
    MOST_READINGS_AT_START = 32,
    SURVEY_DELAY_MS = 110, // just after the source `tenants` has found the idle ones
    WALK_PATIENCE_US = 100000,
};

typedef struct {
    TenantMemory memory; // comes first, for readings_list()
    GList turn;          // in Readings.turns, until it has gone
    bool is_hurried;
    int64_t found_ns;
    int64_t next_search_ns; // for its memory cgroup
    int64_t next_walk_ns;
    int64_t walked_ns;
    PageWalk walk;
} Entry;

struct Readings {
    Collection *collection;
    GHashTable *entries; // by tenant
    GQueue turns;        // the one that has waited longest is first
    PageWalks *walks;
    bool has_nodes;   // more than one
    bool is_merging;  // KSM shares some page
    bool is_surveyed; // all tenants that were there at the start are known
    unsigned survey_timer;
    double allowance; // of readings
    int64_t now_ns;
};

static void free_entry(void *data)
{
    Entry *entry = data;
    footprint_clear(&entry->memory.footprint);
    g_clear_pointer(&entry->walk.nodes, g_array_unref);
    g_free(entry);
}

static Entry *find_entry(const Readings *readings, TenantId tenant)
{
    return g_hash_table_lookup(readings->entries, &tenant);
}

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    Readings *readings = data;
    Entry *entry = find_entry(readings, tenant->id);
    if (event == TENANT_ADDED && tenant->kind != TENANT_HOST && !tenant_is_own(tenant)) {
        entry = g_new(Entry, 1);
        *entry = (Entry){ .memory = { tenant, .read_ns = -1, .is_new = readings->is_surveyed },
                          .turn = { entry },
                          .found_ns = readings->now_ns,
                          .walk = { UNKNOWN } };
        g_hash_table_insert(readings->entries, (void *)&tenant->id, entry);
        g_queue_push_head_link(&readings->turns, &entry->turn);
    } else if (entry && event == TENANT_CHANGED) {
        entry->next_search_ns = 0;
    } else if (entry && (event == TENANT_GONE || event == TENANT_FORGOTTEN)) {
        if (g_steal_pointer(&entry->turn.data))
            g_queue_unlink(&readings->turns, &entry->turn);
        if (event == TENANT_FORGOTTEN)
            g_hash_table_remove(readings->entries, &tenant->id);
    }
}

// One in which all is unknown.
static FootprintRow footprint_row_new(TenantId tenant)
{
    FootprintRow row;
    memset(&row, 0xff, sizeof row);
    row.tenant = tenant;
    return row;
}

static void add_node_rows(const Readings *readings, TenantId tenant, const GArray *nodes)
{
    for (unsigned node = 0; nodes && node < nodes->len; node++) {
        Figure bytes = g_array_index(nodes, Figure, node);
        if (bytes > 0)
            writer_add(readings->collection->writer, &(NodeMemoryRow){ tenant, node, bytes });
    }
}

// The rows of a walk stand beside those of the reading that asked for it.
static void on_walk(TenantId vm, PageWalk *walk, void *data)
{
    Readings *readings = data;
    Entry *entry = find_entry(readings, vm);
    if (!entry)
        return;
    g_clear_pointer(&entry->walk.nodes, g_array_unref);
    entry->walk = (PageWalk){ walk->huge_bytes, g_steal_pointer(&walk->nodes) };
    entry->walked_ns = readings->now_ns;
    add_node_rows(readings, vm, entry->walk.nodes);
    if (walk->huge_bytes != UNKNOWN) {
        FootprintRow row = footprint_row_new(vm);
        row.huge_readings = 1;
        row.huge_bytes = walk->huge_bytes + entry->memory.footprint.hugetlb_bytes;
        writer_add(readings->collection->writer, &row);
    }
}

// A walk sees the VMM's libraries and hugetlbfs too, which its cgroup is not charged for.
static void add_placement(Readings *readings, Entry *entry, bool is_walk_valid)
{
    const Tenant *tenant = entry->memory.tenant;
    const Footprint *footprint = &entry->memory.footprint;
    if (tenant->host_pid && readings->now_ns >= entry->next_walk_ns &&
        page_walks_ask(readings->walks, tenant, footprint, readings->has_nodes)) {
        entry->next_walk_ns = readings->now_ns + WALK_PERIOD_NS;
    } else if (is_walk_valid && entry->walk.nodes) {
        add_node_rows(readings, tenant->id, entry->walk.nodes);
    } else if (readings->has_nodes && footprint->has_own_cgroup && !footprint->hugetlb_bytes) {
        g_autoptr(GArray) nodes = footprint_read_nodes(footprint->cgroup);
        add_node_rows(readings, tenant->id, nodes);
    }
}

static Figure read_merged_bytes(const Readings *readings, const Tenant *tenant)
{
    if (!readings->is_merging)
        return 0;
    Figure pages = tenant->host_pid
                       ? kernel_file_number(UNKNOWN, "/proc/%d/ksm_merging_pages", tenant->host_pid)
                       : UNKNOWN;
    return pages < 0 ? UNKNOWN : pages * getpagesize();
}

static void set_levels(FootprintRow *row, const Readings *readings, const Entry *entry,
                       bool is_walk_valid)
{
    const Tenant *tenant = entry->memory.tenant;
    const Footprint *footprint = &entry->memory.footprint;
    row->readings = 1;
    row->resident_bytes = footprint->resident_bytes;
    row->swapped_bytes = footprint->swapped_bytes;
    row->huge_bytes = footprint->huge_bytes;
    if (row->huge_bytes == UNKNOWN && is_walk_valid && entry->walk.huge_bytes != UNKNOWN)
        row->huge_bytes = entry->walk.huge_bytes + footprint->hugetlb_bytes;
    row->merged_bytes = read_merged_bytes(readings, tenant);
    row->balloon_bytes = tenant->domain ? tenant->domain->balloon_bytes : UNKNOWN;
    row->huge_readings = row->huge_bytes != UNKNOWN;
    row->merged_readings = row->merged_bytes != UNKNOWN;
    row->balloon_readings = row->balloon_bytes != UNKNOWN;
}

static Figure count_rise(Figure before, Figure after)
{
    return before == UNKNOWN || after < before ? UNKNOWN : after - before;
}

static Figure count_used_bytes(const Footprint *footprint)
{
    return footprint->resident_bytes + MAX(footprint->swapped_bytes, 0);
}

// It compares AFTER with the tenant's last reading.
static void set_changes(FootprintRow *row, TenantMemory *memory, const Footprint *after,
                        int64_t now_ns)
{
    const Footprint *before = &memory->footprint;
    if (memory->has_footprint || memory->is_new) {
        Figure grown_bytes =
            count_used_bytes(after) - (memory->has_footprint ? count_used_bytes(before) : 0);
        row->grown_bytes = MAX(grown_bytes, 0);
        fading_add(&memory->grown_bytes, (double)grown_bytes, now_ns);
    }
    memory->pressure = 0;
    if (!memory->has_footprint || before->has_own_cgroup != after->has_own_cgroup)
        return;
    row->span_ns = now_ns - memory->read_ns;
    row->major_faults = count_rise(before->major_faults, after->major_faults);
    row->pressure_ns = count_rise(before->pressure_ns, after->pressure_ns);
    fading_add(&memory->major_faults, (double)MAX(row->major_faults, 0), now_ns);
    if (row->pressure_ns > 0)
        memory->pressure = MIN((double)row->pressure_ns / (double)row->span_ns, 1);
}

// Finding a tenant's memory cgroup can take longer than reading it. So that of a calm one is kept
// for as long again as the tenant has been known, up to a limit. Returns NULL when it is due.
static const char *recall_cgroup(Entry *entry, int64_t now_ns)
{
    if (!entry->is_hurried && now_ns < entry->next_search_ns)
        return entry->memory.footprint.cgroup;
    int64_t known_ns = entry->memory.is_new ? now_ns - entry->found_ns : CGROUP_LIFE_NS;
    entry->next_search_ns = now_ns + MIN(known_ns, CGROUP_LIFE_NS);
    return NULL;
}

// Returns what it cost of the allowance.
static double take_reading(Readings *readings, Entry *entry)
{
    TenantMemory *memory = &entry->memory;
    g_queue_unlink(&readings->turns, &entry->turn);
    g_queue_push_tail_link(&readings->turns, &entry->turn);

    Footprint footprint;
    FootprintRow row = footprint_row_new(memory->tenant->id);
    bool is_read = footprint_read(&footprint, readings->collection->tenants, memory->tenant,
                                  recall_cgroup(entry, readings->now_ns));
    if (is_read)
        set_changes(&row, memory, &footprint, readings->now_ns);
    else
        memory->pressure = 0;
    footprint_clear(&memory->footprint);
    memory->footprint = footprint;
    memory->has_footprint = is_read;
    memory->read_ns = readings->now_ns;
    entry->is_hurried = memory->pressure >= NOTABLE_PRESSURE;
    if (!is_read)
        return FAILED_READING_COST;

    bool is_walk_valid = readings->now_ns - entry->walked_ns < WALK_LIFE_NS;
    set_levels(&row, readings, entry, is_walk_valid);
    writer_add(readings->collection->writer, &row);
    add_placement(readings, entry, is_walk_valid);
    return 1;
}

typedef enum {
    UNTRIED,
    HURRIED,
    ANY,
} Choice;

// Each goes to the back as it is read, so the walk ends where it meets one of those.
static void take_some(Readings *readings, Choice choice, double most)
{
    most = MIN(most, MOST_READINGS_AT_ONCE);
    for (GList *turn = readings->turns.head, *next; turn && most >= 1; turn = next) {
        Entry *entry = turn->data;
        next = turn->next;
        if (entry->memory.read_ns == readings->now_ns ||
            (choice == UNTRIED && entry->memory.read_ns >= 0))
            break;
        if (choice != HURRIED || entry->is_hurried) {
            double cost = take_reading(readings, entry);
            readings->allowance -= cost;
            most -= cost;
        }
    }
}

static void set_time(Readings *readings, int64_t now_ns)
{
    readings->now_ns = now_ns;
    readings->is_merging = kernel_file_number(0, "/sys/kernel/mm/ksm/pages_shared") > 0;
}

static gboolean survey(void *data)
{
    Readings *readings = data;
    readings->survey_timer = 0;
    readings->is_surveyed = true;
    set_time(readings, clock_now_ns(CLOCK_MONOTONIC) - readings->collection->origin_ns);
    take_some(readings, UNTRIED, readings->allowance);
    return G_SOURCE_REMOVE;
}

Readings *readings_new(Collection *collection)
{
    char nodes[64];
    Readings *readings = g_new(Readings, 1);
    *readings = (Readings){
        .collection = collection,
        .entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_entry),
        .walks = page_walks_new(on_walk, readings),
        .has_nodes = kernel_file_peek(nodes, sizeof nodes, "/sys/devices/system/node/online") &&
                     strpbrk(nodes, ",-"),
        .allowance = collection->settings->is_endless ? ENDLESS_FIRST_READINGS : FIRST_READINGS,
    };
    writer_set_meta(collection->writer, field_figure("has_nodes", readings->has_nodes));
    tenant_map_watch(collection->tenants, on_tenant, readings);
    return readings;
}

void readings_free(Readings *readings)
{
    tenant_map_unwatch(readings->collection->tenants, on_tenant, readings);
    g_clear_handle_id(&readings->survey_timer, g_source_remove);
    page_walks_free(readings->walks);
    g_hash_table_unref(readings->entries);
    g_free(readings);
}

void readings_start(Readings *readings)
{
    set_time(readings, 0);
    take_some(readings, UNTRIED, MOST_READINGS_AT_START);
    readings->survey_timer = g_timeout_add(SURVEY_DELAY_MS, survey, readings);
}

const TenantMemory *readings_find(const Readings *readings, TenantId tenant)
{
    const Entry *entry = find_entry(readings, tenant);
    return entry ? &entry->memory : NULL;
}

const GList *readings_list(const Readings *readings)
{
    return readings->turns.head;
}

const char *tenant_memory_cgroup(const TenantMemory *memory)
{
    return memory->footprint.cgroup ?: memory->tenant->cgroup ?: "/";
}

void readings_hurry(Readings *readings, TenantId tenant)
{
    Entry *entry = find_entry(readings, tenant);
    if (entry)
        entry->is_hurried = true;
}

// They leave a quarter of the allowance to the others.
void readings_take_hurried(Readings *readings, const Tick *tick)
{
    bool is_endless = readings->collection->settings->is_endless;
    double seconds = (double)(tick->end_ns - tick->start_ns) / NS_PER_S;
    readings->allowance =
        MIN(readings->allowance + seconds * (is_endless ? ENDLESS_READINGS_PER_S : READINGS_PER_S),
            FIRST_READINGS);
    set_time(readings, tick->end_ns);
    take_some(readings, HURRIED, readings->allowance * 3 / 4);
}

// Between detail periods, only a tenant that is new or in motion adds a row.
void readings_take_due(Readings *readings, const Tick *tick)
{
    if (tick->is_last) {
        g_clear_handle_id(&readings->survey_timer, g_source_remove);
        readings->allowance += MOST_READINGS_AT_ONCE;
    }
    take_some(readings, tick->ends_detail ? ANY : UNTRIED, readings->allowance);
    page_walks_finish(readings->walks, tick->end_ns - tick->start_ns,
                      tick->is_last ? WALK_PATIENCE_US : 0);
}
