#include "mapping/process_state.h"

#include "base/clock.h"
#include "mapping/process.h"

enum {
    MOST_CGROUPS_READ = 16,
    MOST_THREADS_READ = 64,
    NEWEST_THREADS_READ = 16,
    LONGEST_START_S = 30,
};

static bool is_stopped(const char *proc, pid_t host_tid)
{
    ThreadStat stat;
    return thread_read_stat(proc, host_tid, &stat) && g_ascii_toupper(stat.state) == 'T';
}

// A tracer stops one thread at a time, and a shell one job.
static bool are_all_stopped(const char *proc, const GArray *tids)
{
    for (unsigned i = 0; i < MIN(tids->len, MOST_THREADS_READ); i++)
        if (!is_stopped(proc, g_array_index(tids, pid_t, i)))
            return false;
    return true;
}

// As QEMU names it, up to 9.0 and since.
static bool has_migration_thread(const char *proc, const Tenant *vm)
{
    if (!vm->hardware.is_described)
        return false;
    g_autoptr(GArray) tids = process_list_threads(proc, vm->host_pid);
    for (unsigned i = tids->len; i > 0 && tids->len - i < NEWEST_THREADS_READ; i--) {
        ThreadStat stat;
        if (thread_read_stat(proc, g_array_index(tids, pid_t, i - 1), &stat) &&
            (g_str_equal(stat.name, "live_migration") || g_str_equal(stat.name, "mig/src/main")))
            return true;
    }
    return false;
}

// Whether its vCPUs all wait in the VMM to be told to go on. One that was unplugged has no thread.
static bool are_vcpus_parked(const char *proc, const Tenant *vm, bool *has_run)
{
    bool is_any_parked = false;
    for (unsigned i = 0; vm->halts_in_kvm && i < MIN(vm->vcpus->len, MOST_THREADS_READ); i++) {
        pid_t tid = g_array_index(vm->vcpus, Vcpu, i).host_tid;
        ThreadStat stat;
        SystemCall call;
        if (!thread_read_stat(proc, tid, &stat))
            continue;
        if (stat.state != 'S' || !thread_read_system_call(proc, tid, &call) ||
            !system_call_awaits_condition(&call))
            return false;
        is_any_parked = true;
        *has_run |= stat.has_run_guest;
    }
    return is_any_parked;
}

static TenantState read_vm(const char *proc, const Tenant *vm)
{
    if (has_migration_thread(proc, vm))
        return (TenantState){ STATE_MIGRATING, REASON_OUT };
    bool has_run = false;
    if (!are_vcpus_parked(proc, vm, &has_run))
        return (TenantState){ STATE_RUNNING };
    if (!has_run && vm->is_incoming)
        return (TenantState){ STATE_MIGRATING, REASON_IN };
    bool is_young = process_age_ns(vm->start_ns) < LONGEST_START_S * NS_PER_S;
    return (TenantState){ STATE_PAUSED, !has_run && is_young ? REASON_STARTING : REASON_UNKNOWN };
}

typedef struct {
    const Hierarchy *hierarchy;
    GArray *tids;
} ThreadList;

static void add_threads(G_GNUC_UNUSED uint64_t cgroup_id, const char *path, void *data)
{
    const ThreadList *list = data;
    g_autoptr(GArray) more = hierarchy_list_threads(list->hierarchy, path);
    g_array_append_vals(list->tids, more->data, more->len);
}

// A VM's other threads may be stuck in a request to a disk, where no signal stops them.
static GArray *list_main_threads(const Hierarchy *hierarchy, const Tenant *tenant)
{
    ThreadList list = { hierarchy, g_array_new(false, false, sizeof(pid_t)) };
    if (!tenant->host_pid) {
        if (tenant->cgroup)
            hierarchy_walk_some(hierarchy, tenant->cgroup, MOST_CGROUPS_READ, add_threads, &list);
        return list.tids;
    }
    g_array_append_val(list.tids, tenant->host_pid);
    if (tenant->vcpus->len && g_array_index(tenant->vcpus, Vcpu, 0).host_tid)
        g_array_append_val(list.tids, g_array_index(tenant->vcpus, Vcpu, 0).host_tid);
    return list.tids;
}

TenantState process_state_read(const char *proc, const Hierarchy *hierarchy, const Tenant *tenant)
{
    g_autoptr(GArray) tids = list_main_threads(hierarchy, tenant);
    if (tids->len == 0)
        return (TenantState){ STATE_RUNNING };
    // A container may freeze a part of itself.
    if (hierarchy_is_frozen(hierarchy, proc, g_array_index(tids, pid_t, 0)) &&
        hierarchy_is_frozen(hierarchy, proc, g_array_index(tids, pid_t, tids->len - 1)))
        return (TenantState){ STATE_PAUSED, REASON_FROZEN };
    if (are_all_stopped(proc, tids))
        return (TenantState){ STATE_PAUSED, REASON_STOPPED };
    return tenant->host_pid ? read_vm(proc, tenant) : (TenantState){ STATE_RUNNING };
}
