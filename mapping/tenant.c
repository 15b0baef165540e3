#include "mapping/tenant.h"

#include "mapping/kernel_file.h"

const char *tenant_kind_name(TenantKind kind)
{
    static const char *const names[] = {
        [TENANT_HOST] = "host",
        [TENANT_SERVICE] = "service",
        [TENANT_CONTAINER] = "container",
        [TENANT_VM] = "vm",
    };
    return names[kind];
}

const char *thread_role_name(ThreadRole role)
{
    static const char *const names[] = {
        [ROLE_TASK] = "task", [ROLE_VCPU] = "vcpu",   [ROLE_EMULATOR] = "emulator",
        [ROLE_IO] = "io",     [ROLE_VHOST] = "vhost",
    };
    return names[role];
}

ThreadRole thread_role_from_name(const char *name)
{
    // QEMU's I/O threads and thread pool, and io_uring's workers.
    static const char *const io_prefixes[] = { "IO ", "worker", "iou-" };

    if (g_str_has_prefix(name, "vhost-"))
        return ROLE_VHOST;
    for (size_t i = 0; i < G_N_ELEMENTS(io_prefixes); i++) {
        if (g_str_has_prefix(name, io_prefixes[i]))
            return ROLE_IO;
    }
    return ROLE_EMULATOR;
}

bool tenant_is_own(const Tenant *tenant)
{
    return g_strcmp0(tenant->runtime, OWN_RUNTIME) == 0;
}

bool tenant_has_state(const Tenant *tenant)
{
    return tenant->kind == TENANT_VM || tenant->kind == TENANT_CONTAINER;
}

// As QEMU, Firecracker, cloud-hypervisor, crosvm and kvmtool name them.
int vcpu_index_from_name(const char *name)
{
    static const char *const prefixes[] = { "fc_vcpu ", "vcpu", "crosvm_vcpu", "kvm-vcpu-" };
    int index = kernel_name_number(name, "CPU ", "/KVM");
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes) && index < 0; i++)
        index = kernel_name_number(name, prefixes[i], "");
    return index;
}

const Vcpu *tenant_find_vcpu(const Tenant *tenant, pid_t host_tid)
{
    for (unsigned i = 0; tenant->vcpus && host_tid && i < tenant->vcpus->len; i++) {
        const Vcpu *vcpu = &g_array_index(tenant->vcpus, Vcpu, i);
        if (vcpu->host_tid == host_tid)
            return vcpu;
    }
    return NULL;
}

char *tenant_key(const Tenant *tenant)
{
    return g_strdup_printf("%s#%" G_GINT64_FORMAT, tenant->name, tenant->id);
}
