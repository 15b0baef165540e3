// The part of the tenant map that finds the kernel threads which work for VMs.
#pragma once

#include "mapping/registry.h"

// Sets each VM's workers from the kernel threads that there are now.
void vm_workers_update(Registry *registry, const char *proc);
