#include "mapping/cgroup_tenants.h"

#include "mapping/container_names.h"
#include "mapping/name_searches.h"

// A container can make cgroups without end. Beyond this many, those inside it count as itself.
enum {
    MAX_NESTED_TENANTS = 512
};

enum {
    SEARCHES_PER_WALK = 64
};

typedef struct {
    uint64_t id;
    char *path;
    TenantId tenant; // 0 until it is asked for
    uint64_t seen_in_scan;
    bool is_removed;
    uint64_t removed_in_refresh;
} Cgroup;

// A tenant's hold on its topmost cgroup.
typedef struct {
    TenantId tenant;
    uint64_t cgroup_id; // 0 if that had gone already
    unsigned nested_count;
} Claim;

struct CgroupTenants {
    Registry *registry;
    const Hierarchy *hierarchy;
    ContainerNames *names;
    NameSearches *searches;
    GHashTable *by_id;  // of Cgroup
    GHashTable *claims; // path -> Claim
    GQueue removed;     // of Cgroup, oldest first
    uint64_t scan;
    uint64_t refresh;
    unsigned searches_by_id;
};

static void free_cgroup(void *data)
{
    Cgroup *cgroup = data;
    g_free(cgroup->path);
    g_free(cgroup);
}

// The claim of the outermost container around a tenant, or its own. It counts all that are inside.
static Claim *outermost_claim(const CgroupTenants *cgroups, const Tenant *tenant)
{
    while (tenant && tenant->parent)
        tenant = registry_get(cgroups->registry, tenant->parent);
    return tenant ? g_hash_table_lookup(cgroups->claims, tenant->cgroup) : NULL;
}

// Frees the place that a tenant had, unless a successor holds it by now.
static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    CgroupTenants *cgroups = data;
    if (event != TENANT_FORGOTTEN || !tenant->cgroup)
        return;
    if (cgroup_tenants_peek(cgroups, tenant->cgroup) == tenant)
        g_hash_table_remove(cgroups->claims, tenant->cgroup);

    Claim *outer = tenant->parent ? outermost_claim(cgroups, tenant) : NULL;
    if (outer && outer->nested_count > 0 && tenant->kind == TENANT_CONTAINER)
        outer->nested_count--;
}

CgroupTenants *cgroup_tenants_new(Registry *registry, const Hierarchy *hierarchy, const char *root)
{
    CgroupTenants *cgroups = g_new0(CgroupTenants, 1);
    cgroups->registry = registry;
    cgroups->hierarchy = hierarchy;
    cgroups->names = container_names_new(root);
    cgroups->searches = name_searches_new(registry, hierarchy, root);
    cgroups->by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_cgroup);
    cgroups->claims = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    registry_watch(registry, on_tenant, cgroups);
    return cgroups;
}

void cgroup_tenants_free(CgroupTenants *cgroups)
{
    registry_unwatch(cgroups->registry, on_tenant, cgroups);
    g_queue_clear(&cgroups->removed);
    g_hash_table_unref(cgroups->claims);
    g_hash_table_unref(cgroups->by_id);
    name_searches_free(cgroups->searches);
    container_names_free(cgroups->names);
    g_free(cgroups);
}

Tenant *cgroup_tenants_peek(const CgroupTenants *cgroups, const char *top)
{
    const Claim *claim = g_hash_table_lookup(cgroups->claims, top);
    return claim ? registry_get(cgroups->registry, claim->tenant) : NULL;
}

void cgroup_tenants_assign(CgroupTenants *cgroups, const char *top, const Tenant *tenant)
{
    Claim claim = { tenant->id, hierarchy_find_id(cgroups->hierarchy, top), 0 };
    g_hash_table_insert(cgroups->claims, g_strdup(top), g_memdup2(&claim, sizeof claim));
}

static Tenant *add_tenant(CgroupTenants *cgroups, const CgroupOwner *owner, const char *top,
                          const Tenant *parent)
{
    OwnerName chosen = container_names_choose(cgroups->names, owner, parent ? parent->name : NULL);
    Tenant draft = {
        .parent = parent ? parent->id : 0,
        .kind = owner->kind,
        .name = chosen.name,
        .runtime = chosen.runtime,
        .runtime_id = g_strdup(owner->id),
        .cgroup = g_strdup(top),
    };
    Tenant *tenant = registry_add(cgroups->registry, &draft);
    cgroup_tenants_assign(cgroups, top, tenant);
    if (chosen.is_provisional)
        name_searches_start(cgroups->searches, tenant, owner);
    return tenant;
}

static bool admits_nested(const CgroupTenants *cgroups, const Tenant *parent)
{
    Claim *claim = outermost_claim(cgroups, parent);
    if (!claim || claim->nested_count >= MAX_NESTED_TENANTS)
        return false;
    claim->nested_count++;
    return true;
}

// A name is used again when an LXC container or a service restarts.
static bool has_successor(const CgroupTenants *cgroups, const char *top)
{
    const Claim *claim = g_hash_table_lookup(cgroups->claims, top);
    uint64_t id = hierarchy_find_id(cgroups->hierarchy, top);
    return id != 0 && id != claim->cgroup_id;
}

Tenant *cgroup_tenants_find_path(CgroupTenants *cgroups, const char *path)
{
    CgroupOwners found;
    cgroup_path_classify(path, &found);
    if (found.owners[0].kind == TENANT_HOST)
        return registry_get(cgroups->registry, HOST_TENANT);

    Tenant *parent = NULL;
    for (const CgroupOwner *owner = found.owners; owner < found.owners + found.count; owner++) {
        g_autofree char *top = g_strndup(path, owner->path_length);
        Tenant *tenant = cgroup_tenants_peek(cgroups, top);
        if (!tenant || (tenant->is_gone && has_successor(cgroups, top))) {
            if (parent && !admits_nested(cgroups, parent))
                break;
            tenant = add_tenant(cgroups, owner, top, parent);
        }
        parent = tenant;
    }
    return parent;
}

// A VM ends with its process, if it has one.
static void end_claim(CgroupTenants *cgroups, const char *top, uint64_t cgroup_id)
{
    const Claim *claim = g_hash_table_lookup(cgroups->claims, top);
    Tenant *tenant = cgroup_tenants_peek(cgroups, top);
    if (tenant && !tenant->host_pid && (claim->cgroup_id == cgroup_id || claim->cgroup_id == 0))
        registry_end(cgroups->registry, tenant);
}

static Cgroup *note_cgroup(CgroupTenants *cgroups, uint64_t cgroup_id, const char *path)
{
    Cgroup *cgroup = g_hash_table_lookup(cgroups->by_id, &cgroup_id);
    if (!cgroup) {
        cgroup = g_new(Cgroup, 1);
        *cgroup = (Cgroup){ .id = cgroup_id, .path = g_strdup(path) };
        g_hash_table_insert(cgroups->by_id, &cgroup->id, cgroup);

        // It may replace a cgroup whose removal we have not heard of.
        const Claim *claim = g_hash_table_lookup(cgroups->claims, path);
        if (claim && claim->cgroup_id != 0 && claim->cgroup_id != cgroup_id &&
            hierarchy_find_id(cgroups->hierarchy, path) == cgroup_id)
            end_claim(cgroups, path, claim->cgroup_id);
    }
    cgroup->seen_in_scan = cgroups->scan;
    return cgroup;
}

static void on_walked(uint64_t cgroup_id, const char *path, void *cgroups)
{
    note_cgroup(cgroups, cgroup_id, path);
}

// To find a path by its id, the kernel reads the parent's whole directory. So where many are
// unknown, as at the start, one walk finds them all.
static Cgroup *find_cgroup(CgroupTenants *cgroups, uint64_t cgroup_id)
{
    Cgroup *cgroup = g_hash_table_lookup(cgroups->by_id, &cgroup_id);
    if (cgroup)
        return cgroup;
    g_autofree char *path = hierarchy_find_path(cgroups->hierarchy, cgroup_id);
    if (!path)
        return NULL;
    if (++cgroups->searches_by_id % SEARCHES_PER_WALK == 0)
        hierarchy_walk(cgroups->hierarchy, "/", on_walked, cgroups);
    return note_cgroup(cgroups, cgroup_id, path);
}

static Tenant *resolve(CgroupTenants *cgroups, Cgroup *cgroup)
{
    Tenant *tenant = registry_get(cgroups->registry, cgroup->tenant);
    if (tenant && (!tenant->is_gone || cgroup->is_removed))
        return tenant;
    tenant = cgroup_tenants_find_path(cgroups, cgroup->path);
    cgroup->tenant = tenant->id;
    if (cgroup->is_removed)
        end_claim(cgroups, cgroup->path, cgroup->id);
    return tenant;
}

Tenant *cgroup_tenants_find_id(CgroupTenants *cgroups, uint64_t cgroup_id)
{
    Cgroup *cgroup = find_cgroup(cgroups, cgroup_id);
    return cgroup ? resolve(cgroups, cgroup) : registry_get(cgroups->registry, HOST_TENANT);
}

const char *cgroup_tenants_path_of(CgroupTenants *cgroups, uint64_t cgroup_id)
{
    const Cgroup *cgroup = find_cgroup(cgroups, cgroup_id);
    return cgroup ? cgroup->path : NULL;
}

void cgroup_tenants_add(CgroupTenants *cgroups, uint64_t cgroup_id, const char *path)
{
    Cgroup *cgroup = note_cgroup(cgroups, cgroup_id, path);
    CgroupOwners found;
    cgroup_path_classify(path, &found);
    // A pod's own cgroup seldom gets a thread, and has no name that could be lost.
    if (!g_str_equal(found.owners[0].runtime, POD_RUNTIME))
        resolve(cgroups, cgroup);
}

static void remove_cgroup(CgroupTenants *cgroups, Cgroup *cgroup)
{
    if (cgroup->is_removed)
        return;
    cgroup->is_removed = true;
    cgroup->removed_in_refresh = cgroups->refresh;
    g_queue_push_tail(&cgroups->removed, cgroup);
    end_claim(cgroups, cgroup->path, cgroup->id);
}

void cgroup_tenants_remove(CgroupTenants *cgroups, uint64_t cgroup_id)
{
    Cgroup *cgroup = g_hash_table_lookup(cgroups->by_id, &cgroup_id);
    if (cgroup)
        remove_cgroup(cgroups, cgroup);
}

static void scan_cgroup(uint64_t cgroup_id, const char *path, void *data)
{
    CgroupTenants *cgroups = data;
    Cgroup *cgroup = note_cgroup(cgroups, cgroup_id, path);
    if (cgroup->tenant)
        return;
    CgroupOwners found;
    cgroup_path_classify(path, &found);
    if (found.owners[0].kind == TENANT_HOST) {
        cgroup->tenant = HOST_TENANT;
        return;
    }
    g_autoptr(GArray) threads = hierarchy_list_threads(cgroups->hierarchy, path);
    if (threads->len > 0)
        resolve(cgroups, cgroup);
}

void cgroup_tenants_scan(CgroupTenants *cgroups)
{
    cgroups->scan++;
    hierarchy_walk(cgroups->hierarchy, "/", scan_cgroup, cgroups);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, cgroups->by_id);
    for (Cgroup *cgroup; g_hash_table_iter_next(&iterator, NULL, (void **)&cgroup);) {
        if (cgroup->seen_in_scan != cgroups->scan)
            remove_cgroup(cgroups, cgroup);
    }
}

void cgroup_tenants_check(CgroupTenants *cgroups, Tenant *tenant)
{
    const Claim *claim = g_hash_table_lookup(cgroups->claims, tenant->cgroup);
    uint64_t id = hierarchy_find_id(cgroups->hierarchy, tenant->cgroup);
    if (claim && claim->tenant == tenant->id && id != 0 && id == claim->cgroup_id)
        return;
    if (claim && claim->tenant == tenant->id)
        cgroup_tenants_remove(cgroups, claim->cgroup_id);
    registry_end(cgroups->registry, tenant);
}

void cgroup_tenants_await_names(CgroupTenants *cgroups, int timeout_ms)
{
    name_searches_apply(cgroups->searches, timeout_ms);
}

void cgroup_tenants_refresh(CgroupTenants *cgroups)
{
    name_searches_apply(cgroups->searches, 0);
    cgroups->refresh++;
    for (Cgroup *oldest; (oldest = g_queue_peek_head(&cgroups->removed)) &&
                         cgroups->refresh - oldest->removed_in_refresh > REFRESHES_REMEMBERED;) {
        g_queue_pop_head(&cgroups->removed);
        g_hash_table_remove(cgroups->by_id, &oldest->id);
    }
}
