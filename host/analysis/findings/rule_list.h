// Every rule. Findings of equal weight come in this order, and of two that explain each other, the
// earlier stays.
#pragma once

// clang-format off
#define EACH_RULE(X) \
    /* The states of a VM */ \
    X(vm_paused) X(vm_migrating) X(vm_ballooning) X(no_kvm) \
    /* Memory */ \
    X(host_memory) X(remote_memory) \
    /* Storage */ \
    X(disk_limit) X(disk_neighbour) X(slow_disk) \
    /* Exits and packets */ \
    X(exit_storm) X(packet_flood) X(packet_drops) X(interrupts) \
    /* Waits for a CPU */ \
    X(noisy_neighbour) X(own_quota) X(shared_quota) X(host_work) X(own_threads) X(pinning) \
    X(unexplained_wait) X(overcommitted) X(host_steal) X(lock_holder) \
    /* Blocked time */ \
    X(vcpu_blocked) \
    /* Single stalls */ \
    X(stall) \
    /* Notes */ \
    X(smt_sibling) X(halt_polling) X(migrations) X(short_slices) \
    X(steal_mismatch) X(few_samples) X(lost_samples)
// clang-format on
