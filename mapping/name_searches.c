#include "mapping/name_searches.h"

#include "base/worker.h"
#include "mapping/container_names.h"

enum {
    FIRST_PAUSE_MS = 10,
    START_PATIENCE_MS = 2000,
    MAX_QUEUED_PER_USER = 4096,
};

typedef struct {
    TenantId tenant;
    CgroupOwner owner;
    char *cgroup;
    char *root;
    Hierarchy hierarchy;
    int64_t deadline_us;
    char *name;
    const char *runtime;
} Search;

struct NameSearches {
    const Hierarchy *hierarchy;
    char *root;
    Worker *worker; // by delegate_uid
};

static void search_free(void *data)
{
    Search *search = data;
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

static void run_search(void *data)
{
    Search *search = data;
    search->name = container_name_from_home(search->root, &search->owner, &search->runtime);
    if (!search->name)
        search->name = ask_monitor(search);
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

static void finish_search(void *job, void *registry)
{
    const Search *search = job;
    Tenant *container = registry_get(registry, search->tenant);
    if (container && search->name) {
        container->runtime = search->runtime;
        rename_container(registry, container, search->name);
    }
}

static const WorkerType search_worker = {
    .name = "tenant-names",
    .threads = 4,
    .run = run_search,
    .finish = finish_search,
    .free_job = search_free,
};

NameSearches *name_searches_new(Registry *registry, const Hierarchy *hierarchy, const char *root)
{
    NameSearches *searches = g_new(NameSearches, 1);
    *searches = (NameSearches){ hierarchy, g_strdup(root), worker_new(&search_worker, registry) };
    return searches;
}

void name_searches_free(NameSearches *searches)
{
    worker_free(searches->worker);
    g_free(searches->root);
    g_free(searches);
}

void name_searches_start(NameSearches *searches, const Tenant *container, const CgroupOwner *owner)
{
    if (worker_backlog(searches->worker, owner->delegate_uid) >= MAX_QUEUED_PER_USER)
        return;
    Search search = {
        .tenant = container->id,
        .owner = *owner,
        .cgroup = g_strdup(container->cgroup),
        .root = g_strdup(searches->root),
        .hierarchy = { searches->hierarchy->id, g_strdup(searches->hierarchy->mount) },
        .deadline_us = g_get_monotonic_time() + START_PATIENCE_MS * G_TIME_SPAN_MILLISECOND,
        .runtime = container->runtime,
    };
    worker_add(searches->worker, owner->delegate_uid, g_memdup2(&search, sizeof search));
}

void name_searches_apply(NameSearches *searches, int timeout_ms)
{
    worker_finish(searches->worker, timeout_ms * G_TIME_SPAN_MILLISECOND);
}
