#include "mapping/registry.h"

#include "mapping/domain.h"

typedef struct {
    TenantFunc *func;
    void *data;
} Watcher;

typedef struct {
    Tenant *tenant;
    uint64_t refresh;
} Departure;

struct Registry {
    GHashTable *by_id; // owns the tenants
    GTree *present;    // those that have not gone, by id
    GQueue departures; // oldest first
    GArray *watchers;
    TenantId last_id;
    uint64_t refresh;
};

static void tenant_free(void *data)
{
    Tenant *tenant = data;
    g_free(tenant->name);
    g_free(tenant->runtime_id);
    g_free(tenant->cgroup);
    g_clear_pointer(&tenant->vcpus, g_array_unref);
    g_clear_pointer(&tenant->workers, g_array_unref);
    domain_free(tenant->domain);
    g_free(tenant);
}

static int compare_ids(const void *a, const void *b)
{
    TenantId left = *(const TenantId *)a;
    TenantId right = *(const TenantId *)b;
    return (left > right) - (left < right);
}

Registry *registry_new(void)
{
    Registry *registry = g_new0(Registry, 1);
    registry->by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, tenant_free);
    registry->present = g_tree_new(compare_ids);
    registry->watchers = g_array_new(false, false, sizeof(Watcher));
    registry_add(registry, &(Tenant){ .kind = TENANT_HOST, .name = g_strdup("host") });
    return registry;
}

void registry_free(Registry *registry)
{
    g_queue_clear_full(&registry->departures, g_free);
    g_tree_unref(registry->present);
    g_hash_table_unref(registry->by_id);
    g_array_unref(registry->watchers);
    g_free(registry);
}

Tenant *registry_get(const Registry *registry, TenantId id)
{
    return g_hash_table_lookup(registry->by_id, &id);
}

Tenant *registry_next(const Registry *registry, TenantId after)
{
    GTreeNode *node = g_tree_upper_bound(registry->present, &after);
    return node ? g_tree_node_value(node) : NULL;
}

GPtrArray *registry_list(const Registry *registry)
{
    GPtrArray *tenants = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(registry->present); node;
         node = g_tree_node_next(node))
        g_ptr_array_add(tenants, g_tree_node_value(node));
    return tenants;
}

static void announce(const Registry *registry, const Tenant *tenant, TenantEvent event)
{
    for (unsigned i = 0; i < registry->watchers->len; i++) {
        const Watcher *watcher = &g_array_index(registry->watchers, Watcher, i);
        watcher->func(tenant, event, watcher->data);
    }
}

Tenant *registry_add(Registry *registry, const Tenant *draft)
{
    Tenant *tenant = g_memdup2(draft, sizeof *draft);
    tenant->id = ++registry->last_id;
    if (tenant->kind == TENANT_VM && !tenant->vcpus)
        tenant->vcpus = g_array_new(false, false, sizeof(Vcpu));
    if (tenant->kind == TENANT_VM && !tenant->workers)
        tenant->workers = g_array_new(false, false, sizeof(VmWorker));
    g_hash_table_insert(registry->by_id, &tenant->id, tenant);
    g_tree_insert(registry->present, &tenant->id, tenant);
    announce(registry, tenant, TENANT_ADDED);
    return tenant;
}

void registry_changed(Registry *registry, const Tenant *tenant)
{
    announce(registry, tenant, TENANT_CHANGED);
}

void registry_end(Registry *registry, Tenant *tenant)
{
    if (tenant->is_gone)
        return;
    tenant->is_gone = true;
    g_tree_remove(registry->present, &tenant->id);
    Departure departure = { tenant, registry->refresh };
    g_queue_push_tail(&registry->departures, g_memdup2(&departure, sizeof departure));
    announce(registry, tenant, TENANT_GONE);
}

void registry_age(Registry *registry)
{
    registry->refresh++;
    for (const Departure *oldest; (oldest = g_queue_peek_head(&registry->departures)) &&
                                  registry->refresh - oldest->refresh > REFRESHES_REMEMBERED;) {
        announce(registry, oldest->tenant, TENANT_FORGOTTEN);
        g_hash_table_remove(registry->by_id, &oldest->tenant->id);
        g_free(g_queue_pop_head(&registry->departures));
    }
}

void registry_watch(Registry *registry, TenantFunc *func, void *data)
{
    Watcher watcher = { func, data };
    g_array_append_val(registry->watchers, watcher);
    g_autoptr(GPtrArray) tenants = registry_list(registry);
    for (unsigned i = 0; i < tenants->len; i++)
        func(tenants->pdata[i], TENANT_ADDED, data);
}

void registry_unwatch(Registry *registry, TenantFunc *func, void *data)
{
    for (unsigned i = 0; i < registry->watchers->len; i++) {
        const Watcher *watcher = &g_array_index(registry->watchers, Watcher, i);
        if (watcher->func == func && watcher->data == data) {
            g_array_remove_index(registry->watchers, i);
            return;
        }
    }
}
