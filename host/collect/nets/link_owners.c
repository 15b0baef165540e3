#include "host/collect/nets/link_owners.h"

#include "mapping/kernel_file.h"

#include <sys/stat.h>

enum {
    SEARCHES = 4
};

struct LinkOwners {
    TenantMap *map;
    Links *links;
    GHashTable *namespaces; // Tenant -> the id of its network namespace, where it has one
    bool has_new_vm;
    bool has_new_tenant;
};

void link_allow_searches(Link *link)
{
    if (!link->owner)
        link->searches_left = SEARCHES;
}

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    LinkOwners *owners = data;
    if (tenant->is_gone)
        g_hash_table_remove(owners->namespaces, tenant);
    else if (tenant->host_pid)
        owners->has_new_vm = true;
    owners->has_new_tenant |= event == TENANT_ADDED;
}

LinkOwners *link_owners_new(TenantMap *map, Links *links)
{
    LinkOwners *owners = g_new(LinkOwners, 1);
    *owners = (LinkOwners){ map, links, g_hash_table_new(NULL, NULL) };
    tenant_map_watch(map, on_tenant, owners);
    return owners;
}

void link_owners_free(LinkOwners *owners)
{
    tenant_map_unwatch(owners->map, on_tenant, owners);
    g_hash_table_unref(owners->namespaces);
    g_free(owners);
}

static void set_owner(Link *link, const Tenant *tenant)
{
    link->owner = tenant->id;
    link->searches_left = 0;
}

// The names and numbers of links mean something else in another namespace.
static bool shares_our_network(pid_t host_pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/net", host_pid);
    struct stat ours;
    struct stat theirs;
    return stat("/proc/self/ns/net", &ours) == 0 && stat(path, &theirs) == 0 &&
           ours.st_ino == theirs.st_ino;
}

// A tap's descriptor gives its name. A macvtap's is /dev/tapIFINDEX.
static Link *find_opened(const LinkOwners *owners, GHashTable *taps, pid_t host_pid, int fd)
{
    char path[64];
    char target[64] = "";
    g_snprintf(path, sizeof path, "/proc/%d/fd/%d", host_pid, fd);
    if (readlink(path, target, sizeof target - 1) < 0)
        return NULL;
    if (g_str_has_prefix(target, "/dev/tap")) {
        uint64_t ifindex = g_ascii_strtoull(target + strlen("/dev/tap"), NULL, 10);
        const Link *link =
            g_hash_table_lookup(links_table(owners->links), GSIZE_TO_POINTER(ifindex));
        return link && link->kind == LINK_MACVTAP ? g_hash_table_lookup(taps, link->name) : NULL;
    }
    char info[512];
    if (!g_str_equal(target, "/dev/net/tun") ||
        !kernel_file_peek(info, sizeof info, "/proc/%d/fdinfo/%d", host_pid, fd))
        return NULL;
    const char *name = kernel_text_find(g_strchomp(info), "iff");
    return name ? g_hash_table_lookup(taps, name) : NULL;
}

// The newest VM is the likeliest to have a new tap.
static void search_taps(const LinkOwners *owners, const GPtrArray *tenants, GHashTable *taps)
{
    for (unsigned i = tenants->len; i > 0 && g_hash_table_size(taps) > 0; i--) {
        const Tenant *vm = tenants->pdata[i - 1];
        if (!vm->host_pid || !shares_our_network(vm->host_pid))
            continue;
        g_autoptr(GArray) fds = kernel_directory_ids("/proc/%d/fd", vm->host_pid);
        for (unsigned j = 0; j < fds->len; j++) {
            Link *link = find_opened(owners, taps, vm->host_pid, g_array_index(fds, pid_t, j));
            if (link && g_hash_table_remove(taps, link->name))
                set_owner(link, vm);
        }
    }
}

static int find_namespace(LinkOwners *owners, const Tenant *tenant)
{
    void *known = NULL;
    if (g_hash_table_lookup_extended(owners->namespaces, tenant, NULL, &known))
        return GPOINTER_TO_INT(known);
    pid_t tid = tenant->host_pid;
    if (!tid && tenant->cgroup) {
        g_autoptr(GArray) tids =
            hierarchy_pick_threads(tenant_map_hierarchy(owners->map), tenant->cgroup);
        tid = tids->len > 0 ? g_array_index(tids, pid_t, 0) : 0;
    }
    int id = tid && !shares_our_network(tid) ? links_find_namespace(owners->links, tid) : -1;
    if (id >= 0)
        g_hash_table_insert(owners->namespaces, (void *)tenant, GINT_TO_POINTER(id));
    return id;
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
    for (unsigned i = 0; veths->len > 0 && i < tenants->len; i++) {
        void *id = GINT_TO_POINTER(find_namespace(owners, tenants->pdata[i]));
        if (takes_precedence(tenants->pdata[i], g_hash_table_lookup(holders, id)))
            g_hash_table_insert(holders, id, tenants->pdata[i]);
    }
    for (unsigned i = 0; i < veths->len; i++) {
        Link *link = veths->pdata[i];
        const Tenant *holder = g_hash_table_lookup(holders, GINT_TO_POINTER(link->peer_namespace));
        if (holder)
            set_owner(link, holder);
    }
}

void link_owners_search(LinkOwners *owners)
{
    g_autoptr(GHashTable) taps = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) veths = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, links_table(owners->links));
    for (Link *link; g_hash_table_iter_next(&iterator, NULL, (void **)&link);) {
        if (link->kind == LINK_VETH ? owners->has_new_tenant : owners->has_new_vm)
            link_allow_searches(link);
        if (link->searches_left == 0)
            continue;
        link->searches_left--;
        if (link->kind != LINK_VETH)
            g_hash_table_insert(taps, link->name, link);
        else if (link->peer_namespace >= 0)
            g_ptr_array_add(veths, link);
    }
    owners->has_new_vm = owners->has_new_tenant = false;
    if (g_hash_table_size(taps) == 0 && veths->len == 0)
        return;
    g_autoptr(GPtrArray) tenants = tenant_map_list(owners->map);
    search_taps(owners, tenants, taps);
    search_veths(owners, tenants, veths);
}
