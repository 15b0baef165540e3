// KVM's table of a VM's memory.
#pragma once

#include "host/collect/bpf/kernel.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kvm_memory_slot {
    struct hlist_node id_node[2];
    __u64 base_gfn;
    unsigned long npages;
    unsigned long userspace_addr;
};

struct kvm_memslots {
    __u64 generation;
    struct hlist_head id_hash[1];
    int node_idx;
    int used_slots; // these two up to Linux 5.16
    struct kvm_memory_slot memslots[1];
};

struct kvm {
    struct mm_struct *mm;
    struct kvm_memslots *memslots[1];
};

#pragma clang attribute pop
