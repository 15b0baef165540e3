// virtprof is a tenant of its own, so that its work is not charged to whatever started it. That is
// this process and the children that it starts, but for the command that `record` was given.
#pragma once

#include "mapping/registry.h"

typedef struct {
    Registry *registry;
    char *cgroup;
    uint64_t since_ns; // on CLOCK_BOOTTIME. An earlier child is that of a shell that became us
    pid_t pid;
    pid_t command_pid;
    Tenant *tenant; // NULL until one of its threads is asked about
} OwnTenant;

OwnTenant own_tenant_init(Registry *registry, const Hierarchy *hierarchy, const char *proc);
void own_tenant_clear(OwnTenant *own);

// Does the work of tenant_map_find_own().
const Tenant *own_tenant_find(OwnTenant *own, pid_t host_pid, pid_t parent_pid, uint64_t start_ns);
