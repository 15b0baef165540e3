// What user space and the BPF programs share about guests' memory.
#pragma once

#include "host/guests/memory/layout.h"

enum {
    MAX_VIEWED_VCPUS = 4096
};

typedef struct ViewKey {
    __u32 host_pid;
    __u32 kvm_id;
} ViewKey;

// All that the sampler needs to walk one vCPU.
typedef struct GuestView {
    __u64 generation; // of KVM's memory slots; once it changes, `ram` is not to be trusted
    GuestCpu cpu;
    GuestRam ram;
    GuestLayout layout;
} GuestView;

typedef struct MemslotRecord {
    __u64 host_pid;
    __u64 generation;
    GuestMemslot slot;
} MemslotRecord;
