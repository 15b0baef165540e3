#include "mapping/name_searches.h"

#include "base/clock.h"
#include "base/worker.h"
#include "mapping/container_names.h"

// A runtime makes the cgroup first, and is itself the parent of the first process for a while. So a
// search polls at first, to name brief containers. On a busy host a start can take far longer, so
// the search is then repeated, ever more seldom.
#define POLLING_NS (2 * NS_PER_S)
#define SLOWEST_START_NS (60 * NS_PER_S)

enum {
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 160,
    MAX_QUEUED_PER_USER = 4096,
};

typedef struct {
    TenantId tenant;
    CgroupOwner owner;
    char *cgroup;
    char *root;
    Hierarchy hierarchy;
    int64_t began_ns;
    int64_t repeat_ns; // when to try again, or 0
    char *name;
    const char *runtime;
} Search;

struct NameSearches {
    Registry *registry;
    const Hierarchy *hierarchy;
    char *root;
    Worker *worker;   // by delegate_uid
    GQueue to_repeat; // of Search
};

static void clear_search(void *data)
{
    Search *search = data;
    g_free(search->cgroup);
    g_free(search->root);
    g_free(search->hierarchy.mount);
    g_free(search->name);
}

static void search_free(void *search)
{
    g_rc_box_release_full(search, clear_search);
}

static char *ask_monitor(Search *search)
{
    g_autofree char *proc = g_strconcat(search->root, "/proc", NULL);
    for (int64_t pause_ms = FIRST_PAUSE_MS;; pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
        g_auto(ContainerMonitor) monitor = { 0 };
        if (container_monitor_find(&search->hierarchy, proc, search->cgroup, search->owner.id,
                                   &monitor))
            return container_name_from_monitor(proc, &monitor, &search->owner, &search->runtime);
        int64_t searched_ns = clock_now_ns(CLOCK_MONOTONIC) - search->began_ns;
        int64_t age_ns =
            MAX(searched_ns, container_find_age_ns(&search->hierarchy, proc, search->cgroup));
        if (age_ns > POLLING_NS) {
            search->repeat_ns =
                age_ns < SLOWEST_START_NS ? search->began_ns + searched_ns + age_ns : 0;
            return NULL;
        }
        g_usleep(pause_ms * G_TIME_SPAN_MILLISECOND);
    }
}

static void run_search(void *data)
{
    Search *search = data;
    search->repeat_ns = 0;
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

static void finish_search(void *job, void *data)
{
    NameSearches *searches = data;
    Search *search = job;
    Tenant *container = registry_get(searches->registry, search->tenant);
    if (container && search->name) {
        container->runtime = search->runtime;
        rename_container(searches->registry, container, search->name);
    } else if (container && search->repeat_ns) {
        g_queue_push_tail(&searches->to_repeat, g_rc_box_acquire(search));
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
    *searches =
        (NameSearches){ registry, hierarchy, g_strdup(root), worker_new(&search_worker, searches) };
    return searches;
}

void name_searches_free(NameSearches *searches)
{
    worker_free(searches->worker);
    g_queue_clear_full(&searches->to_repeat, search_free);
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
        .began_ns = clock_now_ns(CLOCK_MONOTONIC),
        .runtime = container->runtime,
    };
    worker_add(searches->worker, owner->delegate_uid, g_rc_box_dup(sizeof search, &search));
}

void name_searches_apply(NameSearches *searches, int timeout_ms)
{
    worker_finish(searches->worker, 0);
    int64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    for (unsigned left = searches->to_repeat.length; left > 0; left--) {
        Search *search = g_queue_pop_head(&searches->to_repeat);
        if (timeout_ms || search->repeat_ns <= now_ns)
            worker_add(searches->worker, search->owner.delegate_uid, search);
        else
            g_queue_push_tail(&searches->to_repeat, search);
    }
    worker_finish(searches->worker, timeout_ms * G_TIME_SPAN_MILLISECOND);
}
