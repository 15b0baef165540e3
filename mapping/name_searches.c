#include "mapping/name_searches.h"

#include "mapping/container_names.h"

enum {
    FIRST_PAUSE_MS = 10,
    START_PATIENCE_MS = 2000,
    MAX_QUEUED_PER_USER = 4096,
};

// It shares nothing with the map but its queue of results, and so can outlive it.
typedef struct {
    TenantId tenant;
    CgroupOwner owner;
    char *cgroup;
    char *root;
    Hierarchy hierarchy;
    int64_t deadline_us;
    GAsyncQueue *results; // NULL once it is one of them
    char *name;
    const char *runtime;
} Search;

struct NameSearches {
    Registry *registry;
    const Hierarchy *hierarchy;
    char *root;
    GHashTable *pools;    // GThreadPool by delegate_uid
    GAsyncQueue *results; // of Search
    unsigned open_count;
};

static void search_free(void *data)
{
    Search *search = data;
    g_clear_pointer(&search->results, g_async_queue_unref);
    g_free(search->cgroup);
    g_free(search->root);
    g_free(search->hierarchy.mount);
    g_free(search->name);
    g_free(search);
}

static char *ask_monitor(Search *search)
{
    g_autofree char *proc = g_strconcat(search->root, "/proc", NULL);
    for (int64_t pause_us = FIRST_PAUSE_MS * G_TIME_SPAN_MILLISECOND;; pause_us *= 2) {
        g_auto(ContainerMonitor) monitor = { 0 };
        if (container_monitor_find(&search->hierarchy, proc, search->cgroup, search->owner.id,
                                   &monitor))
            return container_name_from_monitor(proc, &monitor, &search->owner, &search->runtime);
        if (g_get_monotonic_time() + pause_us > search->deadline_us ||
            !container_may_be_starting(&search->hierarchy, proc, search->cgroup))
            return NULL;
        g_usleep(pause_us);
    }
}

static void run_search(void *data, G_GNUC_UNUSED void *unused)
{
    Search *search = data;
    search->name = container_name_from_home(search->root, &search->owner, &search->runtime);
    if (!search->name)
        search->name = ask_monitor(search);
    g_autoptr(GAsyncQueue) results = g_steal_pointer(&search->results);
    g_async_queue_push(results, search);
}

static void abandon_pool(void *pool)
{
    g_thread_pool_free(pool, true, false);
}

NameSearches *name_searches_new(Registry *registry, const Hierarchy *hierarchy, const char *root)
{
    NameSearches *searches = g_new(NameSearches, 1);
    *searches = (NameSearches){
        .registry = registry,
        .hierarchy = hierarchy,
        .root = g_strdup(root),
        .pools = g_hash_table_new_full(NULL, NULL, NULL, abandon_pool),
        .results = g_async_queue_new_full(search_free),
    };
    return searches;
}

void name_searches_free(NameSearches *searches)
{
    g_hash_table_unref(searches->pools);
    g_async_queue_unref(searches->results);
    g_free(searches->root);
    g_free(searches);
}

static GThreadPool *find_pool(NameSearches *searches, int64_t uid)
{
    GThreadPool *pool = g_hash_table_lookup(searches->pools, GSIZE_TO_POINTER(uid));
    if (!pool) {
        pool = g_thread_pool_new_full(run_search, NULL, search_free, 1, false, NULL);
        g_hash_table_insert(searches->pools, GSIZE_TO_POINTER(uid), pool);
    }
    return pool;
}

void name_searches_start(NameSearches *searches, const Tenant *container, const CgroupOwner *owner)
{
    GThreadPool *pool = find_pool(searches, owner->delegate_uid);
    if (g_thread_pool_unprocessed(pool) >= MAX_QUEUED_PER_USER)
        return;
    Search search = {
        .tenant = container->id,
        .owner = *owner,
        .cgroup = g_strdup(container->cgroup),
        .root = g_strdup(searches->root),
        .hierarchy = { searches->hierarchy->id, g_strdup(searches->hierarchy->mount) },
        .deadline_us = g_get_monotonic_time() + START_PATIENCE_MS * G_TIME_SPAN_MILLISECOND,
        .results = g_async_queue_ref(searches->results),
        .runtime = container->runtime,
    };
    g_thread_pool_push(pool, g_memdup2(&search, sizeof search), NULL);
    searches->open_count++;
}

// The names of the containers inside it begin with its own.
static void rename_container(Registry *registry, Tenant *container, const char *name)
{
    g_autofree char *old_name = g_steal_pointer(&container->name);
    container->name = g_strdup(name);
    registry_changed(registry, container);
    for (Tenant *inner = container; (inner = registry_next(registry, inner->id));) {
        if (inner->kind != TENANT_CONTAINER || !inner->parent ||
            !g_str_has_prefix(inner->cgroup, container->cgroup) ||
            !g_str_has_prefix(inner->name, old_name))
            continue;
        g_autofree char *old_inner_name = inner->name;
        inner->name = g_strconcat(name, old_inner_name + strlen(old_name), NULL);
        registry_changed(registry, inner);
    }
}

void name_searches_apply(NameSearches *searches, int timeout_ms)
{
    int64_t deadline_us = g_get_monotonic_time() + timeout_ms * G_TIME_SPAN_MILLISECOND;
    for (; searches->open_count > 0; searches->open_count--) {
        int64_t left_us = deadline_us - g_get_monotonic_time();
        Search *search = left_us > 0 ? g_async_queue_timeout_pop(searches->results, left_us)
                                     : g_async_queue_try_pop(searches->results);
        if (!search)
            return;
        Tenant *container = registry_get(searches->registry, search->tenant);
        if (container && search->name) {
            container->runtime = search->runtime;
            rename_container(searches->registry, container, search->name);
        }
        search_free(search);
    }
}
