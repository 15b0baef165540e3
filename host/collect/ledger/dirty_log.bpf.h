// Answers whether KVM logs the pages that a guest writes to. It hooks nothing: user space runs it.
#pragma once

#include "host/collect/ledger/slots.bpf.h"

enum {
    KVM_MEM_LOG_DIRTY_PAGES = 1,
    MAX_MEMSLOT_DEPTH = 32,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rb_node___dirty {
    struct rb_node___dirty *rb_left;
};

struct rb_root___dirty {
    struct rb_node___dirty *rb_node;
};

struct kvm_memory_slot___dirty {
    struct rb_node___dirty gfn_node[2];
    __u32 flags;
};

struct kvm_memslots___dirty {
    struct rb_root___dirty gfn_tree;
    int node_idx;
    int used_slots; // these two up to Linux 5.16
    struct kvm_memory_slot___dirty memslots[1];
};

struct kvm___dirty {
    struct kvm_memslots___dirty *memslots[1];
};

struct kvm_vcpu___dirty {
    struct kvm___dirty *kvm;
};

#pragma clang attribute pop

static __always_inline struct kvm_memory_slot___dirty *
lowest_memslot(struct kvm_memslots___dirty *slots)
{
    if (!bpf_core_field_exists(slots->gfn_tree))
        return (void *)slots + bpf_core_field_offset(slots->memslots) +
               (BPF_CORE_READ(slots, used_slots) - 1L) *
                   bpf_core_type_size(struct kvm_memory_slot___dirty);

    struct rb_node___dirty *lowest = NULL, *node = BPF_CORE_READ(slots, gfn_tree.rb_node);
    ROLLED
    for (int i = 0; node && i < MAX_MEMSLOT_DEPTH; i++) {
        lowest = node;
        node = BPF_CORE_READ(node, rb_left);
    }
    return (void *)lowest - bpf_core_field_offset(struct kvm_memory_slot___dirty, gfn_node) -
           (long)BPF_CORE_READ(slots, node_idx) * bpf_core_type_size(struct rb_node___dirty);
}

// A display's memory is logged all the time, so this goes by the lowest slot, which is RAM.
SEC("raw_tp")
int BPF_PROG(is_logging_dirty, __u64 vcpu_tid)
{
    const Slot *entry = tid_entry(vcpu_tid);
    const LiveThread *live = entry ? ledger_thread(*entry) : NULL;
    if (!bpf_core_type_exists(struct kvm_vcpu___dirty) || !live || !live->vcpu)
        return 0;
    struct kvm_vcpu___dirty *vcpu = (void *)live->vcpu;
    struct kvm_memory_slot___dirty *slot = lowest_memslot(BPF_CORE_READ(vcpu, kvm, memslots[0]));
    return BPF_CORE_READ(slot, flags) & KVM_MEM_LOG_DIRTY_PAGES;
}
