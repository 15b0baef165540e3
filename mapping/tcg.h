// Finds the vCPUs of a QEMU that has no KVM, and so translates its guest's code with TCG. The
// kernel knows nothing of them: they are threads like any other.
#pragma once

#include "mapping/tenant.h"
#include "mapping/vm_process.h"

// Whether a thread's name is one that such a QEMU would have.
bool tcg_may_own_thread(const char *name);

// These give the process's vCPUs (Vcpu) as kvm_read_vcpus() does. The first knows only the threads
// that QEMU has named, which it does with -name debug-threads=on.
GArray *tcg_read_named_vcpus(const char *proc, pid_t host_pid);
GArray *tcg_find_vcpus(const char *proc, const VmProcess *process);
