// What passes from the sampler to the walker of interpreted stacks, and from that to user space.
#pragma once

#include "host/resolve/interpreted_stack.h"

enum {
    MAX_PROCESS_KEYS = 4096
};

// The sampler reads all that the walker needs of the kernel's structs, so that loading the walker
// does not take another reading of the kernel's types.
typedef struct {
    __u64 time_ns; // of the sample
    __u64 thread_pointer;
    ProcessKeys keys;
} WalkerCall;

// The items follow.
typedef struct {
    __u64 time_ns; // with the CPU, it tells the sample
    __u32 cpu;
    __u32 size; // of the items
} WalkerRecord;
