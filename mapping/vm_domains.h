// The part of the tenant map that gives libvirt's VMs what libvirt knows of them.
#pragma once

#include "mapping/registry.h"

typedef struct VmDomains VmDomains;

// With no URI, libvirt is never asked.
VmDomains *vm_domains_new(Registry *registry, const char *uri);
void vm_domains_free(VmDomains *domains);

// These do the work of the tenant_map functions of like names.
void vm_domains_ask(VmDomains *domains);
bool vm_domains_await(VmDomains *domains, int timeout_ms, GError **error);
void vm_domains_refresh(VmDomains *domains);
