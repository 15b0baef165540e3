// The part of the tenant map that follows VMs: processes that have vCPUs.
#pragma once

#include "mapping/cgroup_tenants.h"

typedef struct VmTenants VmTenants;

// Finds the VMs that run now. ROOT is "" for this host, whose VMs are then followed by uevent.
VmTenants *vm_tenants_new(Registry *registry, CgroupTenants *cgroups, const Hierarchy *hierarchy,
                          const char *root);
void vm_tenants_free(VmTenants *vms);

// These do the work of the tenant_map functions of like names.
Tenant *vm_tenants_find(const VmTenants *vms, pid_t host_pid, uint64_t start_ns);
ThreadOwner vm_tenants_add_vcpu(VmTenants *vms, const VcpuSighting *sighting);
void vm_tenants_notice(VmTenants *vms, pid_t host_pid, const char *thread_name);
void vm_tenants_notice_all(VmTenants *vms);
void vm_tenants_refresh(VmTenants *vms);

// Ends the VM if its process has gone unannounced; else looks for new vCPUs and threads.
void vm_tenants_check(VmTenants *vms, Tenant *tenant);
