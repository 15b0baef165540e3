// Asks the kernel which processes have vCPUs, and which threads run them. KVM's folder in debugfs
// says so directly; without it, the answer comes from each process's descriptors and threads.
#pragma once

#include "mapping/tenant.h"

typedef struct Kvm Kvm;

// How KVM refers to a VM. Either field may be unknown.
typedef struct {
    pid_t creator_tid;
    char folder[32]; // in debugfs
} KvmHandle;

// ROOT is "" for this host.
Kvm *kvm_new(const char *root);
void kvm_free(Kvm *kvm);

// Calls FUNC for each VM. HOST_TID is any thread of its process, and VCPUS are as below.
typedef void KvmVmFunc(const KvmHandle *handle, pid_t host_tid, const GArray *vcpus, void *data);
void kvm_find_vms(const Kvm *kvm, KvmVmFunc *func, void *data);

// The process's vCPUs (Vcpu), by kvm_id, with no id of ours yet. Empty if it is no VM.
GArray *kvm_read_vcpus(const Kvm *kvm, const KvmHandle *handle, pid_t host_pid);

// KVM announces each VM as a uevent. This gives "create" or "destroy", or NULL for another's event.
const char *kvm_read_uevent(const char *message, size_t size, KvmHandle *handle);

// Sorts an array of Vcpu by kvm_id, and numbers them.
void vcpus_number(GArray *vcpus);

// The one with that KVM id, or NULL.
Vcpu *vcpus_find(const GArray *vcpus, int kvm_id);

unsigned vcpus_count_threadless(const GArray *vcpus);
