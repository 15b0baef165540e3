#include "mapping/tenant_map.h"

#include "mapping/error.h"
#include "mapping/kernel_file.h"
#include "mapping/libvirt_link.h"
#include "mapping/own_tenant.h"
#include "mapping/process.h"
#include "mapping/tenant_states.h"
#include "mapping/vm_domains.h"
#include "mapping/vm_tenants.h"
#include "mapping/vm_workers.h"

#include <sys/stat.h>

enum {
    // Events keep the map right. These checks, a few tenants at a time, mend what they miss.
    CHECKS_PER_REFRESH = 2,
    // Workers come with a new VM, and later only when a device is plugged in.
    WORKER_SEARCHES_FOR_NEW_VM = 3,
    WORKER_SEARCH_SECONDS = 30,
};

struct TenantMap {
    char *proc;
    const Hierarchy *hierarchy;
    Registry *registry;
    OwnTenant own;
    CgroupTenants *cgroups;
    VmTenants *vms;
    TenantStates *states;
    VmDomains *domains;
    TenantId last_checked;
    TenantId newest_vm;
    unsigned worker_searches_due;
    int64_t worker_search_us;
};

static void on_tenant(const Tenant *tenant, TenantEvent event G_GNUC_UNUSED, void *data)
{
    TenantMap *map = data;
    if (tenant->host_pid && tenant->id > map->newest_vm) {
        map->newest_vm = tenant->id;
        map->worker_searches_due = WORKER_SEARCHES_FOR_NEW_VM;
    }
}

static void search_workers(TenantMap *map)
{
    vm_workers_update(map->registry, map->proc);
    map->worker_search_us = g_get_monotonic_time();
}

TenantMap *tenant_map_new_at(const char *root, const Hierarchy *hierarchy)
{
    TenantMap *map = g_new0(TenantMap, 1);
    map->proc = g_strconcat(root, "/proc", NULL);
    map->hierarchy = hierarchy;
    map->registry = registry_new();
    map->own = own_tenant_init(map->registry, hierarchy, map->proc);
    map->cgroups = cgroup_tenants_new(map->registry, hierarchy, root);
    map->vms = vm_tenants_new(map->registry, map->cgroups, hierarchy, root);
    map->states = tenant_states_new(map->registry, hierarchy, map->proc);
    map->domains = vm_domains_new(map->registry, map->states, *root ? NULL : LIBVIRT_SYSTEM_URI);
    search_workers(map);
    registry_watch(map->registry, on_tenant, map);
    map->worker_searches_due = 0;
    return map;
}

bool tenant_map_check_namespace(GError **error)
{
    struct stat namespace;
    if (stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino == HOST_PID_NAMESPACE)
        return true;
    g_set_error(error, MAPPING_ERROR, 0,
                "this is not the host's PID namespace, so the kernel's PIDs would name the wrong "
                "processes" HINT "run virtprof on the host, or in a container that has "
                "--privileged --pid=host --cgroupns=host");
    return false;
}

TenantMap *tenant_map_new(GError **error)
{
    return tenant_map_check_namespace(error) ? tenant_map_new_at("", hierarchy_get()) : NULL;
}

void tenant_map_free(TenantMap *map)
{
    if (!map)
        return;
    vm_domains_free(map->domains);
    tenant_states_free(map->states);
    vm_tenants_free(map->vms);
    cgroup_tenants_free(map->cgroups);
    own_tenant_clear(&map->own);
    registry_free(map->registry);
    g_free(map->proc);
    g_free(map);
}

const Hierarchy *tenant_map_hierarchy(const TenantMap *map)
{
    return map->hierarchy;
}

const Tenant *tenant_map_get(const TenantMap *map, TenantId id)
{
    return registry_get(map->registry, id);
}

GPtrArray *tenant_map_list(const TenantMap *map)
{
    return registry_list(map->registry);
}

const Tenant *tenant_map_find_cgroup(TenantMap *map, uint64_t cgroup_id)
{
    return cgroup_tenants_find_id(map->cgroups, cgroup_id);
}

const Tenant *tenant_map_find_path(TenantMap *map, const char *path)
{
    return cgroup_tenants_find_path(map->cgroups, path);
}

const Tenant *tenant_map_find_vm(const TenantMap *map, pid_t host_pid, uint64_t start_ns)
{
    return vm_tenants_find(map->vms, host_pid, start_ns);
}

const Tenant *tenant_map_find_own(TenantMap *map, pid_t host_pid, pid_t parent_pid,
                                  uint64_t start_ns)
{
    return own_tenant_find(&map->own, host_pid, parent_pid, start_ns);
}

void tenant_map_disown(TenantMap *map, pid_t command_pid)
{
    map->own.command_pid = command_pid;
}

static bool find_worker(const TenantMap *map, pid_t host_tid, ThreadOwner *owner)
{
    for (const Tenant *vm = NULL; (vm = registry_next(map->registry, vm ? vm->id : 0));) {
        for (unsigned i = 0; vm->workers && i < vm->workers->len; i++) {
            const VmWorker *worker = &g_array_index(vm->workers, VmWorker, i);
            if (worker->host_tid == host_tid) {
                *owner = (ThreadOwner){ vm, worker->role, NULL };
                return true;
            }
        }
    }
    return false;
}

static const Tenant *find_by_process_or_cgroup(TenantMap *map, const ThreadIds *ids,
                                               uint64_t start_ns)
{
    const Tenant *vm = tenant_map_find_vm(map, ids->host_pid, 0);
    ThreadStat leader;
    if (vm && !vm->is_gone && thread_read_stat(map->proc, ids->host_pid, &leader) &&
        start_times_match(leader.start_ns, vm->start_ns))
        return vm;
    const Tenant *own = tenant_map_find_own(map, ids->host_pid, ids->parent_pid, start_ns);
    if (own)
        return own;
    g_autofree char *path = hierarchy_locate_thread(map->hierarchy, map->proc, ids->host_tid);
    return tenant_map_find_path(map, path ? path : "/");
}

bool tenant_map_find_thread(TenantMap *map, pid_t host_tid, ThreadOwner *owner)
{
    ThreadIds ids;
    ThreadStat stat;
    if (!thread_read_ids(map->proc, host_tid, &ids) ||
        !thread_read_stat(map->proc, host_tid, &stat))
        return false;
    if (stat.is_kernel_thread && find_worker(map, host_tid, owner))
        return true;

    tenant_map_notice_thread(map, ids.host_pid, stat.name);
    *owner = (ThreadOwner){ find_by_process_or_cgroup(map, &ids, stat.start_ns), ROLE_TASK, NULL };
    if (owner->tenant->kind == TENANT_VM) {
        owner->vcpu = tenant_find_vcpu(owner->tenant, host_tid);
        owner->role = owner->vcpu ? ROLE_VCPU : thread_role_from_name(stat.name);
    }
    return true;
}

typedef struct {
    const Hierarchy *hierarchy;
    GArray *tids;
} ThreadSearch;

static void append_and_unref(GArray *tids, GArray *more)
{
    g_array_append_vals(tids, more->data, more->len);
    g_array_unref(more);
}

static void add_cgroups_threads(uint64_t cgroup_id G_GNUC_UNUSED, const char *path, void *data)
{
    const ThreadSearch *search = data;
    append_and_unref(search->tids, hierarchy_list_threads(search->hierarchy, path));
}

// Every thread that may be the tenant's, some of them twice.
static GArray *list_candidates(const TenantMap *map, const Tenant *tenant)
{
    ThreadSearch search = { map->hierarchy, g_array_new(false, false, sizeof(pid_t)) };
    if (tenant->kind == TENANT_HOST)
        hierarchy_walk(map->hierarchy, "/", add_cgroups_threads, &search);
    else if (tenant->cgroup && cgroup_tenants_peek(map->cgroups, tenant->cgroup) == tenant)
        hierarchy_walk(map->hierarchy, tenant->cgroup, add_cgroups_threads, &search);
    if (tenant->host_pid)
        append_and_unref(search.tids, process_list_threads(map->proc, tenant->host_pid));
    for (unsigned i = 0; tenant->workers && i < tenant->workers->len; i++)
        g_array_append_val(search.tids, g_array_index(tenant->workers, VmWorker, i).host_tid);
    g_array_sort(search.tids, pid_compare);
    return search.tids;
}

GArray *tenant_map_list_threads(TenantMap *map, const Tenant *tenant)
{
    g_autoptr(GArray) candidates = list_candidates(map, tenant);
    GArray *tids = g_array_new(false, false, sizeof(pid_t));
    pid_t previous = 0;
    for (unsigned i = 0; i < candidates->len; i++) {
        pid_t tid = g_array_index(candidates, pid_t, i);
        ThreadOwner owner;
        if (tid != previous && tenant_map_find_thread(map, tid, &owner) && owner.tenant == tenant)
            g_array_append_val(tids, tid);
        previous = tid;
    }
    return tids;
}

void tenant_map_add_cgroup(TenantMap *map, uint64_t cgroup_id, const char *path)
{
    cgroup_tenants_add(map->cgroups, cgroup_id, path);
}

void tenant_map_remove_cgroup(TenantMap *map, uint64_t cgroup_id)
{
    cgroup_tenants_remove(map->cgroups, cgroup_id);
}

ThreadOwner tenant_map_add_vcpu(TenantMap *map, const VcpuSighting *sighting)
{
    return vm_tenants_add_vcpu(map->vms, sighting);
}

void tenant_map_notice_thread(TenantMap *map, pid_t host_pid, const char *thread_name)
{
    vm_tenants_notice(map->vms, host_pid, thread_name);
}

void tenant_map_notice_all(TenantMap *map)
{
    vm_tenants_notice_all(map->vms);
}

void tenant_map_look_at_state(TenantMap *map, const Tenant *tenant, const StateClues *clues)
{
    tenant_states_look(map->states, tenant, clues);
}

TenantState tenant_map_state(TenantMap *map, const Tenant *tenant)
{
    return tenant_states_get(map->states, tenant);
}

TenantState tenant_map_state_during(TenantMap *map, const Tenant *tenant, int64_t from_ns,
                                    int64_t to_ns)
{
    return tenant_states_during(map->states, tenant, from_ns, to_ns);
}

void tenant_map_take_states(TenantMap *map, int64_t from_ns, int64_t to_ns, StateFunc *func,
                            void *data)
{
    tenant_states_take(map->states, from_ns, to_ns, func, data);
}

void tenant_map_scan(TenantMap *map)
{
    cgroup_tenants_scan(map->cgroups);
}

static void check_some_tenants(TenantMap *map)
{
    for (int i = 0; i < CHECKS_PER_REFRESH; i++) {
        Tenant *tenant = registry_next(map->registry, MAX(map->last_checked, HOST_TENANT));
        map->last_checked = tenant ? tenant->id : 0;
        if (!tenant)
            return;
        if (tenant->host_pid)
            vm_tenants_check(map->vms, tenant);
        else if (tenant != map->own.tenant)
            cgroup_tenants_check(map->cgroups, tenant);
    }
}

void tenant_map_refresh(TenantMap *map)
{
    registry_age(map->registry);
    cgroup_tenants_refresh(map->cgroups);
    vm_tenants_refresh(map->vms);
    check_some_tenants(map);
    int64_t rest_us = g_get_monotonic_time() - map->worker_search_us;
    if (map->worker_searches_due > 0 || rest_us >= WORKER_SEARCH_SECONDS * G_TIME_SPAN_SECOND)
        search_workers(map);
    map->worker_searches_due -= map->worker_searches_due > 0;
    vm_domains_refresh(map->domains);
}

void tenant_map_await_names(TenantMap *map, int timeout_ms)
{
    cgroup_tenants_await_names(map->cgroups, timeout_ms);
}

void tenant_map_ask_libvirt(TenantMap *map)
{
    vm_domains_ask(map->domains);
}

void tenant_map_poll_disks(TenantMap *map, const Tenant *vm)
{
    vm_domains_poll_disks(map->domains, vm);
}

LibvirtCpu tenant_map_libvirt_cpu(const TenantMap *map)
{
    return vm_domains_cpu(map->domains);
}

bool tenant_map_await_libvirt(TenantMap *map, int timeout_ms, GError **error)
{
    return vm_domains_await(map->domains, timeout_ms, error);
}

void tenant_map_watch(TenantMap *map, TenantFunc *func, void *data)
{
    registry_watch(map->registry, func, data);
}

void tenant_map_unwatch(TenantMap *map, TenantFunc *func, void *data)
{
    registry_unwatch(map->registry, func, data);
}
