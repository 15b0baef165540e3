#include "host/collect/tenant_settings.h"

#include <sched.h>

enum {
    MAX_CPUS = 8192,
    // A tenant's threads nearly always agree, and it may have thousands.
    THREADS_ASKED = 8,
};

typedef struct {
    cpu_set_t parts[MAX_CPUS / CPU_SETSIZE];
    unsigned thread_count;
} Affinity;

static void affinity_add_thread(Affinity *affinity, pid_t host_tid)
{
    Affinity own;
    if (host_tid <= 0 || sched_getaffinity(host_tid, sizeof own.parts, own.parts) != 0)
        return;
    CPU_OR_S(sizeof own.parts, affinity->parts, affinity->parts, own.parts);
    affinity->thread_count++;
}

static bool affinity_has(const Affinity *affinity, int cpu)
{
    return CPU_ISSET_S(cpu, sizeof affinity->parts, affinity->parts);
}

// As in "0-3,8".
static char *affinity_format(const Affinity *affinity)
{
    GString *text = g_string_new(NULL);
    int left = CPU_COUNT_S(sizeof affinity->parts, affinity->parts);
    for (int cpu = 0; left > 0; cpu++) {
        if (!affinity_has(affinity, cpu))
            continue;
        int first = cpu;
        while (affinity_has(affinity, cpu + 1))
            cpu++;
        g_string_append_printf(text, "%s%d", text->len ? "," : "", first);
        if (cpu > first)
            g_string_append_printf(text, "-%d", cpu);
        left -= cpu - first + 1;
    }
    return g_string_free(text, false);
}

static void affinity_add_cgroup(Affinity *affinity, const Hierarchy *hierarchy, const char *top)
{
    g_autoptr(GArray) tids = hierarchy_pick_threads(hierarchy, top);
    for (unsigned i = 0; i < MIN(tids->len, THREADS_ASKED); i++)
        affinity_add_thread(affinity, g_array_index(tids, pid_t, i));
}

static Field field_limit(const char *name, int64_t limit)
{
    return field_figure(name, limit > 0 ? limit : UNKNOWN);
}

static void put_vcpu(Writer *writer, const Hierarchy *hierarchy, const Vcpu *vcpu)
{
    Affinity affinity = { 0 };
    affinity_add_thread(&affinity, vcpu->host_tid);
    if (affinity.thread_count == 0)
        return;
    // libvirt gives each vCPU a cgroup, and its limit, of its own.
    g_autofree char *cgroup = hierarchy_locate_thread(hierarchy, "/proc", vcpu->host_tid);
    CpuLimits limits = hierarchy_read_limits(hierarchy, cgroup ? cgroup : "/");
    g_autofree char *cpus = affinity_format(&affinity);
    writer_put(writer, "vcpu", field_id("id", vcpu->id), field_text("cpus", cpus),
               field_limit("quota_us", limits.quota_us),
               field_limit("period_us", limits.period_us));
}

void tenant_settings_put(Writer *writer, const Hierarchy *hierarchy, const Tenant *tenant)
{
    if (tenant->is_gone || tenant->kind == TENANT_HOST)
        return;
    for (unsigned i = 0; tenant->vcpus && i < tenant->vcpus->len; i++)
        put_vcpu(writer, hierarchy, &g_array_index(tenant->vcpus, Vcpu, i));

    Affinity affinity = { 0 };
    if (tenant->host_pid)
        affinity_add_thread(&affinity, tenant->host_pid);
    else
        affinity_add_cgroup(&affinity, hierarchy, tenant->cgroup);
    if (affinity.thread_count == 0)
        return;
    CpuLimits limits = hierarchy_read_limits(hierarchy, tenant->cgroup ? tenant->cgroup : "/");
    g_autofree char *cpus = affinity_format(&affinity);
    writer_put(writer, "tenant", field_id("id", tenant->id), field_text("cpus", cpus),
               field_limit("quota_us", limits.quota_us), field_limit("period_us", limits.period_us),
               field_limit("weight", limits.weight));
}
