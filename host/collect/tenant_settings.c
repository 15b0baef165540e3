// Records where each tenant and its vCPUs may run, their CPU limits, and which limit held them.
//
// The kernel announces no change to these, and reading them takes several files. So a busy tenant's
// threads are asked in each interval, which takes none, and the files are read when they differ.

#include "host/collect/affinity.h"
#include "host/collect/source.h"
#include "host/collect/throttles.h"
#include "host/recording/tally.h"

enum {
    // A runtime pins and limits a tenant soon after it has made it.
    SETTLING_MS = 100,
    // Tenants that show no sign of a change are read again round-robin, this many in a detail
    // period.
    REREADS_PER_DETAIL = 16,
    // Of those that do, this many are read in an interval.
    REREADS_PER_INTERVAL = 64,
    // A tenant's threads nearly always agree on their CPUs, and it may have thousands.
    THREADS_ASKED = 8,
    THREADS_ASKED_FOR_POLICY = 256,
    // A tenant is busy if it wants a CPU for this part of an interval.
    BUSY_PERCENT = 2,
};

// What was last recorded of a tenant.
typedef struct {
    pid_t tids[THREADS_ASKED];
    char *cpus;            // of those threads
    const char *policy;    // of any thread
    GHashTable *vcpu_cpus; // by the vCPU's id
    bool is_throttled;     // in the last interval
    bool is_stale;
} Known;

typedef struct {
    Writer *writer;
    TenantMap *map;
    Throttles *throttles;
    GHashTable *known;     // of Known, by Tenant
    GHashTable *unsettled; // the tenants whose settings are yet to be read
    GQueue rotation;       // the ids of all, next to be read again first
    GQueue stale;          // the ids of those that show a change
    unsigned timer;
    int64_t interval_start_ns;
} Settings;

static void known_free(void *data)
{
    Known *known = data;
    g_free(known->cpus);
    g_hash_table_unref(known->vcpu_cpus);
    g_free(known);
}

static Known *find_known(Settings *settings, const Tenant *tenant)
{
    Known *known = g_hash_table_lookup(settings->known, tenant);
    if (!known) {
        known = g_new0(Known, 1);
        known->vcpu_cpus = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        g_hash_table_insert(settings->known, (void *)tenant, known);
    }
    return known;
}

// Reading

// The host has no cgroup of its own, and nor has virtprof.
static bool has_settings(const Tenant *tenant)
{
    return tenant->kind != TENANT_HOST && !tenant_is_own(tenant);
}

static Field field_limit(const char *name, int64_t limit)
{
    return field_figure(name, limit > 0 ? limit : UNKNOWN);
}

static void put_former_pinning(const Settings *settings, RowId tenant, RowId vcpu,
                               const char *former, const char *cpus)
{
    if (former && !g_str_equal(former, cpus))
        writer_put(settings->writer, "former_pinning",
                   field_id("id", writer_new_id(settings->writer)), field_id("tenant", tenant),
                   field_id("vcpu", vcpu), field_text("cpus", former),
                   field_figure("until_ns", settings->interval_start_ns));
}

static void put_vcpu(const Settings *settings, const Tenant *tenant, Known *known, const Vcpu *vcpu)
{
    char *cpus = affinity_read_cpus(&vcpu->host_tid, 1);
    if (!cpus)
        return;
    void *key = GSIZE_TO_POINTER(vcpu->id);
    put_former_pinning(settings, tenant->id, vcpu->id, g_hash_table_lookup(known->vcpu_cpus, key),
                       cpus);
    g_hash_table_insert(known->vcpu_cpus, key, cpus);

    // libvirt gives each vCPU a cgroup, and its limit, of its own.
    const Hierarchy *hierarchy = tenant_map_hierarchy(settings->map);
    g_autofree char *cgroup = hierarchy_locate_thread(hierarchy, "/proc", vcpu->host_tid);
    CpuLimits limits = hierarchy_read_limits(hierarchy, cgroup ?: "/");
    writer_put(settings->writer, "vcpu", field_id("id", vcpu->id), field_text("cpus", cpus),
               field_limit("quota_us", limits.quota_us),
               field_limit("period_us", limits.period_us));
    known->policy = known->policy ?: affinity_read_policy(&vcpu->host_tid, 1);
}

static GArray *pick_threads(const Hierarchy *hierarchy, const Tenant *tenant)
{
    if (!tenant->host_pid && tenant->cgroup)
        return hierarchy_pick_threads(hierarchy, tenant->cgroup);
    return g_array_append_val(g_array_new(false, false, sizeof(pid_t)), tenant->host_pid);
}

// What has no thread any more keeps the settings that it had.
static void put_tenant(Settings *settings, const Tenant *tenant)
{
    if (tenant->is_gone || !has_settings(tenant))
        return;
    const Hierarchy *hierarchy = tenant_map_hierarchy(settings->map);
    g_autoptr(GArray) threads = pick_threads(hierarchy, tenant);
    const pid_t *tids = (const pid_t *)threads->data;
    char *cpus = affinity_read_cpus(tids, MIN(threads->len, THREADS_ASKED));
    if (!cpus)
        return;

    Known *known = find_known(settings, tenant);
    put_former_pinning(settings, tenant->id, 0, known->cpus, cpus);
    g_free(known->cpus);
    known->cpus = cpus;
    for (unsigned i = 0; i < THREADS_ASKED; i++)
        known->tids[i] = i < threads->len ? tids[i] : 0;
    known->policy = affinity_read_policy(tids, MIN(threads->len, THREADS_ASKED_FOR_POLICY));
    for (unsigned i = 0; tenant->vcpus && i < tenant->vcpus->len; i++)
        put_vcpu(settings, tenant, known, &g_array_index(tenant->vcpus, Vcpu, i));

    CpuLimits limits = hierarchy_read_limits(hierarchy, tenant->cgroup ?: "/");
    g_autofree char *cpuset = hierarchy_read_cpuset(tids[0]);
    writer_put(settings->writer, "tenant", field_id("id", tenant->id), field_text("cpus", cpus),
               field_limit("quota_us", limits.quota_us), field_limit("period_us", limits.period_us),
               field_limit("weight", limits.weight), field_text("policy", known->policy),
               field_text("cpuset", cpuset));
}

static gboolean settle(void *state)
{
    Settings *settings = state;
    FOR_EACH_VALUE(const Tenant, tenant, settings->unsettled) {
        put_tenant(settings, tenant);
        if (!find_known(settings, tenant)->is_throttled)
            throttles_watch(settings->throttles, tenant);
    }
    g_hash_table_remove_all(settings->unsettled);
    g_clear_handle_id(&settings->timer, g_source_remove);
    return G_SOURCE_REMOVE;
}

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    Settings *settings = data;
    if (event == TENANT_ADDED)
        g_queue_push_tail(&settings->rotation, GSIZE_TO_POINTER(tenant->id));
    if (event == TENANT_ADDED || event == TENANT_CHANGED) {
        g_hash_table_add(settings->unsettled, (void *)tenant);
        if (!settings->timer)
            settings->timer = g_timeout_add(SETTLING_MS, settle, settings);
        return;
    }
    g_hash_table_remove(settings->unsettled, tenant);
    if (event == TENANT_FORGOTTEN)
        g_hash_table_remove(settings->known, tenant);
}

// Reading again

static bool threads_differ(const pid_t *tids, size_t count, const char *cpus, const char *policy)
{
    g_autofree char *now = affinity_read_cpus(tids, count);
    return g_strcmp0(now, cpus) != 0 || (!policy && affinity_read_policy(tids, count));
}

static bool scheduling_differs(const Tenant *tenant, const Known *known)
{
    for (unsigned i = 0; tenant->vcpus && i < tenant->vcpus->len; i++) {
        const Vcpu *vcpu = &g_array_index(tenant->vcpus, Vcpu, i);
        const char *cpus = g_hash_table_lookup(known->vcpu_cpus, GSIZE_TO_POINTER(vcpu->id));
        if (threads_differ(&vcpu->host_tid, 1, cpus, known->policy))
            return true;
    }
    return !known->cpus || threads_differ(known->tids, THREADS_ASKED, known->cpus, known->policy);
}

static void mark_stale(Settings *settings, const Tenant *tenant)
{
    Known *known = find_known(settings, tenant);
    if (!known->is_stale)
        g_queue_push_tail(&settings->stale, GSIZE_TO_POINTER(tenant->id));
    known->is_stale = true;
}

static void check_tenant(Settings *settings, const TenantUsage *usage, const Tick *tick)
{
    Known *known = find_known(settings, usage->tenant);
    bool is_throttled = usage->quota_ns > 0;
    bool is_busy = usage->runnable_ns >= (tick->end_ns - tick->start_ns) * BUSY_PERCENT / 100;
    if (is_throttled != known->is_throttled ||
        (is_busy && scheduling_differs(usage->tenant, known)))
        mark_stale(settings, usage->tenant);
    known->is_throttled = is_throttled;
}

// The next in a queue of ids that has not gone, or NULL.
static const Tenant *pop_tenant(const Settings *settings, GQueue *ids)
{
    while (ids->length) {
        const Tenant *tenant =
            tenant_map_get(settings->map, (TenantId)GPOINTER_TO_SIZE(g_queue_pop_head(ids)));
        if (tenant && !tenant->is_gone)
            return tenant;
    }
    return NULL;
}

static void reread_stale(Settings *settings, unsigned most)
{
    for (const Tenant *tenant; most-- && (tenant = pop_tenant(settings, &settings->stale));) {
        find_known(settings, tenant)->is_stale = false;
        put_tenant(settings, tenant);
    }
}

static void reread_round_robin(Settings *settings)
{
    unsigned most = MIN(settings->rotation.length, REREADS_PER_DETAIL);
    for (const Tenant *tenant; most-- && (tenant = pop_tenant(settings, &settings->rotation));) {
        g_queue_push_tail(&settings->rotation, GSIZE_TO_POINTER(tenant->id));
        put_tenant(settings, tenant);
    }
}

// The source

// ROWS are sorted, and must outlive the result.
static GArray *sum_by_tenant(const Settings *settings, const Tally *rows)
{
    GArray *usages = g_array_new(false, false, sizeof(TenantUsage));
    for (size_t i = 0; i < tally_count(rows);) {
        const UsageRow *first = (const UsageRow *)tally_row(rows, i);
        TenantUsage usage = { tenant_map_get(settings->map, first->tenant), .roles = first };
        for (const UsageRow *row = first; i < tally_count(rows) && row->tenant == first->tenant;
             row++, i++) {
            usage.role_count++;
            usage.cpu_ns += MAX(row->cpu_ns, 0);
            usage.runnable_ns += MAX(row->cpu_ns, 0) + MAX(row->wait_ns, 0);
            usage.quota_ns += MAX(row->quota_ns, 0);
        }
        if (usage.tenant)
            g_array_append_val(usages, usage);
    }
    return usages;
}

static void settings_flush(void *state, const Tick *tick)
{
    Settings *settings = state;
    g_autoptr(Tally) rows = tally_new(series_get(SERIES_USAGE));
    writer_copy_open_rows(settings->writer, SERIES_USAGE, rows);
    tally_sort(rows);
    g_autoptr(GArray) array = sum_by_tenant(settings, rows);
    TenantUsage *usages = (TenantUsage *)array->data;

    for (unsigned i = 0; i < array->len; i++)
        if (has_settings(usages[i].tenant))
            check_tenant(settings, &usages[i], tick);
    reread_stale(settings, tick->is_last ? G_MAXUINT : REREADS_PER_INTERVAL);
    if (tick->ends_detail)
        reread_round_robin(settings);
    if (tick->is_last)
        settle(settings);

    for (unsigned i = 0; i < array->len; i++)
        usages[i].policy = find_known(settings, usages[i].tenant)->policy;
    throttles_add_rows(settings->throttles, usages, array->len, tick);
    for (unsigned i = 0; i < array->len; i++)
        if (usages[i].has_new_limit)
            mark_stale(settings, usages[i].tenant);
    if (tick->is_last)
        reread_stale(settings, G_MAXUINT);
    settings->interval_start_ns = tick->end_ns;
}

static void *settings_open(Collection *collection, G_GNUC_UNUSED GError **error)
{
    Settings *settings = g_new0(Settings, 1);
    settings->writer = collection->writer;
    settings->map = collection->tenants;
    settings->throttles =
        throttles_new(settings->writer, tenant_map_hierarchy(settings->map), collection->ledger);
    settings->known = g_hash_table_new_full(NULL, NULL, NULL, known_free);
    settings->unsettled = g_hash_table_new(NULL, NULL);
    tenant_map_watch(settings->map, on_tenant, settings);
    return settings;
}

static void settings_free(void *state)
{
    Settings *settings = state;
    tenant_map_unwatch(settings->map, on_tenant, settings);
    g_clear_handle_id(&settings->timer, g_source_remove);
    throttles_free(settings->throttles);
    g_hash_table_unref(settings->known);
    g_hash_table_unref(settings->unsettled);
    g_queue_clear(&settings->rotation);
    g_queue_clear(&settings->stale);
    g_free(settings);
}

const Source tenant_settings_source = {
    .name = "tenant-settings",
    .is_required = true,
    .needs = PART_TENANTS,
    .uses = PART_USAGE_ROWS,
    .open = settings_open,
    .flush = settings_flush,
    .free = settings_free,
};
