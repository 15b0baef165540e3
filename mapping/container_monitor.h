// A container's monitor is the process outside it that is the parent of its own: conmon for Podman
// and CRI-O, a shim for containerd and Docker. It knows where the runtime keeps the container,
// however that was configured. Reading another process's files can block.
#pragma once

#include "mapping/hierarchy.h"

// At most one of the two is set.
typedef struct {
    pid_t host_pid;
    char *name;   // as conmon was told
    char *bundle; // the container's OCI bundle, in the shim's own root
} ContainerMonitor;

// TOP is the container's topmost cgroup. It fails if the container has no process, or its monitor
// is of neither kind.
bool container_monitor_find(const Hierarchy *hierarchy, const char *proc, const char *top,
                            const char *id, ContainerMonitor *monitor);

// The age of one of its processes: 0 if it has none yet, and INT64_MAX if it has gone.
int64_t container_find_age_ns(const Hierarchy *hierarchy, const char *proc, const char *top);

void container_monitor_clear(ContainerMonitor *monitor);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ContainerMonitor, container_monitor_clear)
