#include "mapping/own_tenant.h"

#include "mapping/process.h"

#include "base/clock.h"
#include <unistd.h>

OwnTenant own_tenant_init(Registry *registry, const Hierarchy *hierarchy, const char *proc)
{
    return (OwnTenant){
        .registry = registry,
        .cgroup = hierarchy_locate_thread(hierarchy, proc, getpid()),
        .since_ns = clock_now_ns(CLOCK_BOOTTIME),
        .pid = getpid(),
    };
}

void own_tenant_clear(OwnTenant *own)
{
    g_free(own->cgroup);
}

const Tenant *own_tenant_find(OwnTenant *own, pid_t host_pid, pid_t parent_pid, uint64_t start_ns)
{
    bool is_helper = parent_pid == own->pid && host_pid != own->command_pid &&
                     (start_ns >= own->since_ns || start_times_match(start_ns, own->since_ns));
    if (host_pid != own->pid && !is_helper)
        return NULL;
    if (!own->tenant)
        own->tenant = registry_add(own->registry, &(Tenant){ .kind = TENANT_SERVICE,
                                                             .name = g_strdup(OWN_RUNTIME),
                                                             .runtime = OWN_RUNTIME,
                                                             .cgroup = g_strdup(own->cgroup) });
    return own->tenant;
}
