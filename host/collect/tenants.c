// Keeps the tenant map for the other sources, and records each tenant and vCPU that it finds.

#include "host/collect/source.h"
#include "host/collect/tenant_settings.h"

enum {
    // A runtime pins and limits a tenant soon after it has made it.
    SETTLING_MS = 100,
    // Settings seldom change, so only this many tenants' are read again in a detail period.
    REREADS_PER_DETAIL = 16,
};

typedef struct {
    Collection *collection;
    TenantMap *map;
    GHashTable *unsettled; // the tenants whose settings are yet to be read
    GQueue rotation;       // the ids of the others, next to be read again first
    unsigned timer;
    bool has_scanned;
} Tenants;

static void put_identity(Writer *writer, const Tenant *tenant)
{
    g_autofree char *key = tenant_key(tenant);
    writer_put(writer, "tenant", field_id("id", tenant->id), field_text("key", key),
               field_text("name", tenant->name), field_text("kind", tenant_kind_name(tenant->kind)),
               field_text("runtime", tenant->runtime), field_text("runtime_id", tenant->runtime_id),
               field_id("parent", tenant->parent), field_id("host_pid", tenant->host_pid),
               field_text("cgroup", tenant->cgroup));
    for (unsigned i = 0; tenant->vcpus && i < tenant->vcpus->len; i++) {
        const Vcpu *vcpu = &g_array_index(tenant->vcpus, Vcpu, i);
        writer_put(writer, "vcpu", field_id("id", vcpu->id), field_id("tenant", tenant->id),
                   field_figure("vcpu", vcpu->index), field_figure("vcpu_id", vcpu->kvm_id),
                   field_id("host_tid", vcpu->host_tid));
    }
}

static void put_departure(const Collection *collection, const Tenant *tenant)
{
    int64_t now_ns = g_get_monotonic_time() * 1000;
    Field gone =
        field_figure("gone_ns", collection->origin_ns ? now_ns - collection->origin_ns : 0);
    writer_put(collection->writer, "tenant", field_id("id", tenant->id), gone);
    for (unsigned i = 0; tenant->vcpus && i < tenant->vcpus->len; i++)
        writer_put(collection->writer, "vcpu",
                   field_id("id", g_array_index(tenant->vcpus, Vcpu, i).id), gone);
}

static void settle(Tenants *tenants)
{
    // Tenants that never run would otherwise be missing.
    if (!tenants->has_scanned)
        tenant_map_scan(tenants->map);
    tenants->has_scanned = true;

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tenants->unsettled);
    for (void *tenant; g_hash_table_iter_next(&iterator, &tenant, NULL);)
        tenant_settings_put(tenants->collection->writer, tenant_map_hierarchy(tenants->map),
                            tenant);
    g_hash_table_remove_all(tenants->unsettled);
    g_clear_handle_id(&tenants->timer, g_source_remove);
}

static gboolean on_timer(void *tenants)
{
    settle(tenants);
    return G_SOURCE_REMOVE;
}

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    Tenants *tenants = data;
    if (event == TENANT_ADDED)
        g_queue_push_tail(&tenants->rotation, GSIZE_TO_POINTER(tenant->id));
    if (event == TENANT_ADDED || event == TENANT_CHANGED) {
        put_identity(tenants->collection->writer, tenant);
        g_hash_table_add(tenants->unsettled, (void *)tenant);
        if (!tenants->timer)
            tenants->timer = g_timeout_add(SETTLING_MS, on_timer, tenants);
        return;
    }
    g_hash_table_remove(tenants->unsettled, tenant);
    if (event == TENANT_GONE)
        put_departure(tenants->collection, tenant);
}

static void reread_some(Tenants *tenants)
{
    unsigned unseen = tenants->rotation.length;
    for (int count = 0; count < REREADS_PER_DETAIL && unseen > 0; unseen--) {
        void *id = g_queue_pop_head(&tenants->rotation);
        const Tenant *tenant = tenant_map_get(tenants->map, (TenantId)GPOINTER_TO_SIZE(id));
        if (!tenant || tenant->is_gone)
            continue;
        g_queue_push_tail(&tenants->rotation, id);
        tenant_settings_put(tenants->collection->writer, tenant_map_hierarchy(tenants->map),
                            tenant);
        count++;
    }
}

static void *tenants_open(Collection *collection, GError **error)
{
    collection->tenants = tenant_map_new(error);
    if (!collection->tenants)
        return NULL;
    Tenants *tenants = g_new0(Tenants, 1);
    tenants->collection = collection;
    tenants->map = collection->tenants;
    tenants->unsettled = g_hash_table_new(NULL, NULL);
    tenant_map_watch(tenants->map, on_tenant, tenants);
    if (!tenant_map_hierarchy(tenants->map)->mount)
        writer_warn(collection->writer,
                    "no cgroup hierarchy is mounted, so containers may count as the host" HINT
                    "mount -t cgroup2 none /sys/fs/cgroup");
    return tenants;
}

static void tenants_flush(void *state, const Tick *tick)
{
    Tenants *tenants = state;
    tenant_map_refresh(tenants->map);
    if (tick->ends_detail)
        reread_some(tenants);
    if (tick->is_last)
        settle(tenants);
}

static void tenants_free(void *state)
{
    Tenants *tenants = state;
    g_clear_handle_id(&tenants->timer, g_source_remove);
    tenant_map_free(tenants->map);
    g_hash_table_unref(tenants->unsettled);
    g_queue_clear(&tenants->rotation);
    g_free(tenants);
}

const Source tenants_source = {
    .name = "tenants",
    .is_required = true,
    .open = tenants_open,
    .flush = tenants_flush,
    .free = tenants_free,
};
