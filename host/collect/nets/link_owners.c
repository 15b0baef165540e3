#include "host/collect/nets/link_owners.h"

#include "base/worker.h"
#include "host/collect/for_each.h"
#include "host/collect/nets/tap_search.h"

#include <unistd.h>

enum {
    SEARCHES = 4,
    // Soon enough to find the owner of a link that will not see the end of the interval.
    SEARCH_DELAY_MS = 150,
};

// A tenant's network namespace. Ids and inodes are reused, so it holds while the thread is in it.
typedef struct {
    pid_t host_tid;
    uint32_t inode;
    int id;
} Namespace;

struct LinkOwners {
    TenantMap *map;
    Links *links;
    LinkFunc *func;
    void *data;
    GHashTable *namespaces; // Tenant -> Namespace, where it has one
    uint32_t our_namespace;
    bool has_new_vm;
    bool has_new_tenant;
    unsigned timer;
    Worker *tap_searcher; // since a tap's fdinfo waits for RTNL
};

static gboolean on_timer(void *data)
{
    LinkOwners *owners = data;
    owners->timer = 0;
    link_owners_search(owners, 0);
    return G_SOURCE_REMOVE;
}

static void search_soon(LinkOwners *owners)
{
    if (!owners->timer)
        owners->timer = g_timeout_add(SEARCH_DELAY_MS, on_timer, owners);
}

static bool lacks_owner(const Link *link)
{
    return !link->owner && !link->is_removed &&
           (link->kind != LINK_VETH || link->peer_namespace >= 0);
}

void link_owners_seek(LinkOwners *owners, Link *link)
{
    if (!lacks_owner(link))
        return;
    link->searches_left = SEARCHES;
    search_soon(owners);
}

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    LinkOwners *owners = data;
    if (tenant->is_gone) {
        g_hash_table_remove(owners->namespaces, tenant);
        return;
    }
    owners->has_new_vm |= tenant->host_pid != 0;
    owners->has_new_tenant |= event == TENANT_ADDED;
    if (g_hash_table_size(links_table(owners->links)) > 0)
        search_soon(owners);
}

static void end_search(const LinkOwners *owners, Link *link, TenantId owner)
{
    link->owner = owner;
    link->searches_left = owner ? 0 : link->searches_left - 1;
    if (owner)
        owners->func(link, owners->data);
}

static void on_taps_searched(void *job, void *data)
{
    const TapSearch *search = job;
    const LinkOwners *owners = data;
    for (unsigned i = 0; i < search->taps->len; i++) {
        const Link *copy = &g_array_index(search->taps, Link, i);
        Link *link = links_find(owners->links, copy->ifindex);
        if (link && link->searches_left > 0)
            end_search(owners, link, copy->owner);
    }
}

LinkOwners *link_owners_new(TenantMap *map, Links *links, LinkFunc *func, void *data)
{
    static const WorkerType type = { "taps",          1,
                                     tap_search_run,  on_taps_searched,
                                     tap_search_free, .is_urgent = true };
    LinkOwners *owners = g_new(LinkOwners, 1);
    *owners = (LinkOwners){ map, links, func, data };
    owners->tap_searcher = worker_new(&type, owners);
    owners->namespaces = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    owners->our_namespace = network_namespace_inode(getpid());
    tenant_map_watch(map, on_tenant, owners);
    return owners;
}

void link_owners_free(LinkOwners *owners)
{
    tenant_map_unwatch(owners->map, on_tenant, owners);
    g_clear_handle_id(&owners->timer, g_source_remove);
    worker_free(owners->tap_searcher);
    g_hash_table_unref(owners->namespaces);
    g_free(owners);
}

// The newest VM is the likeliest to have a new tap.
static void search_taps(LinkOwners *owners, const GPtrArray *tenants, const GPtrArray *taps)
{
    TapSearch *search = tap_search_new();
    for (unsigned i = 0; i < taps->len; i++)
        g_array_append_vals(search->taps, taps->pdata[i], 1);
    for (unsigned i = tenants->len; i > 0; i--) {
        const Tenant *vm = tenants->pdata[i - 1];
        if (vm->host_pid)
            g_array_append_vals(search->vms, &(TapHolder){ vm->id, vm->host_pid }, 1);
    }
    worker_add(owners->tap_searcher, 0, search);
}

static pid_t pick_thread(const LinkOwners *owners, const Tenant *tenant)
{
    if (tenant->host_pid || !tenant->cgroup)
        return tenant->host_pid;
    g_autoptr(GArray) tids =
        hierarchy_pick_threads(tenant_map_hierarchy(owners->map), tenant->cgroup);
    return tids->len > 0 ? g_array_index(tids, pid_t, 0) : 0;
}

// A container that restarts may keep its cgroup, and so be the same tenant in a new namespace.
static const Namespace *find_namespace(LinkOwners *owners, const Tenant *tenant)
{
    Namespace *known = g_hash_table_lookup(owners->namespaces, tenant);
    if (known && network_namespace_inode(known->host_tid) == known->inode)
        return known;
    g_hash_table_remove(owners->namespaces, tenant);

    Namespace found = { pick_thread(owners, tenant) };
    found.inode = network_namespace_inode(found.host_tid);
    if (!found.inode || found.inode == owners->our_namespace ||
        (found.id = links_find_namespace(owners->links, found.host_tid)) < 0)
        return NULL;
    known = g_memdup2(&found, sizeof found);
    g_hash_table_insert(owners->namespaces, (void *)tenant, known);
    return known;
}

// Of those that share a namespace, the first gets its traffic; but a pod's sandbox, whose name
// starts those of the pod's containers, gets it before them.
static bool takes_precedence(const Tenant *tenant, const Tenant *holder)
{
    return !holder || (g_str_has_prefix(holder->name, tenant->name) &&
                       holder->name[strlen(tenant->name)] == '/');
}

static void search_veths(LinkOwners *owners, const GPtrArray *tenants, const GPtrArray *veths)
{
    g_autoptr(GHashTable) holders = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < tenants->len; i++) {
        const Namespace *home = find_namespace(owners, tenants->pdata[i]);
        if (home && takes_precedence(tenants->pdata[i],
                                     g_hash_table_lookup(holders, GINT_TO_POINTER(home->id))))
            g_hash_table_insert(holders, GINT_TO_POINTER(home->id), tenants->pdata[i]);
    }
    for (unsigned i = 0; i < veths->len; i++) {
        Link *link = veths->pdata[i];
        const Tenant *holder = g_hash_table_lookup(holders, GINT_TO_POINTER(link->peer_namespace));
        const Namespace *home = g_hash_table_lookup(owners->namespaces, holder);
        if (home) {
            link->owner_namespace = home->id;
            link->owner_end = (Peer){ home->inode, link->peer_ifindex };
        }
        end_search(owners, link, holder ? holder->id : 0);
    }
}

// The id of a removed link's namespace, or its name, may be another's by now.
static void list_sought(LinkOwners *owners, GPtrArray *taps, GPtrArray *veths)
{
    FOR_EACH_VALUE(Link, link, links_table(owners->links)) {
        bool is_veth = link->kind == LINK_VETH;
        if (lacks_owner(link) && (is_veth ? owners->has_new_tenant : owners->has_new_vm))
            link->searches_left = SEARCHES;
        if (link->searches_left > 0 && !link->is_removed)
            g_ptr_array_add(is_veth ? veths : taps, link);
    }
    owners->has_new_vm = owners->has_new_tenant = false;
}

bool link_owners_search(LinkOwners *owners, int timeout_ms)
{
    int64_t timeout_us = timeout_ms * G_TIME_SPAN_MILLISECOND;
    bool is_stalled = worker_finish(owners->tap_searcher, timeout_us) > 0;
    g_autoptr(GPtrArray) taps = g_ptr_array_new();
    g_autoptr(GPtrArray) veths = g_ptr_array_new();
    list_sought(owners, taps, veths);
    if (taps->len + veths->len == 0)
        return true;

    g_autoptr(GPtrArray) tenants = tenant_map_list(owners->map);
    if (taps->len > 0 && !is_stalled)
        search_taps(owners, tenants, taps);
    if (veths->len > 0)
        search_veths(owners, tenants, veths);
    return taps->len == 0 || (!is_stalled && worker_finish(owners->tap_searcher, timeout_us) == 0);
}
