// What /proc says of a VMM. It is read at the first sign of a VM, which may be gone a moment later.
#pragma once

#include "mapping/hierarchy.h"
#include "mapping/vmm_arguments.h"

typedef struct {
    pid_t host_pid;
    pid_t inner_pid;
    uid_t host_uid;
    uint64_t start_ns;
    char *cgroup; // may be NULL
    VmmArguments arguments;
} VmProcess;

// HOST_TID is any thread of the process. It fails if that has gone, or is on its way out.
bool vm_process_read(const char *proc, const Hierarchy *hierarchy, pid_t host_tid,
                     VmProcess *process);
void vm_process_clear(VmProcess *process);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(VmProcess, vm_process_clear)

// Whether that very process still runs, and not a later one with its PID.
bool vm_process_is_alive(const char *proc, pid_t host_pid, uint64_t start_ns);
