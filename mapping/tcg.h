// Finds the vCPUs of a QEMU that has no KVM, and so translates its guest's code with TCG. The
// kernel knows nothing of them: they are threads like any other.
#pragma once

#include "mapping/tenant.h"
#include "mapping/vm_process.h"

// Whether a thread's name is one that such a QEMU would have.
bool tcg_may_own_thread(const char *name);

// The process's vCPUs (Vcpu), as kvm_read_vcpus() gives them. QEMU names their threads only with
// -name debug-threads=on. Other threads are told apart by what they do just now, which is less
// sure, so those are given only if there are more than the KNOWN number.
GArray *tcg_read_vcpus(const char *proc, const VmProcess *process, unsigned known);
