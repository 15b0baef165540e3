// The part of the tenant map that gives libvirt's VMs what libvirt knows of them. It is connected
// only while there are such VMs.
#pragma once

#include "mapping/tenant_states.h"

typedef struct VmDomains VmDomains;

// With no URI, libvirt is never asked.
VmDomains *vm_domains_new(Registry *registry, TenantStates *states, const char *uri);
void vm_domains_free(VmDomains *domains);

// These do the work of the tenant_map functions of like names.
void vm_domains_ask(VmDomains *domains);
void vm_domains_poll_disks(VmDomains *domains, const Tenant *tenant);
bool vm_domains_await(VmDomains *domains, int timeout_ms, GError **error);
void vm_domains_refresh(VmDomains *domains);
LibvirtCpu vm_domains_cpu(const VmDomains *domains);
