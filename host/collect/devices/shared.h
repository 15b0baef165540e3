// What the devices' BPF program and its loader share.
#pragma once

#include "host/ledger/access.h"
#include "host/ledger/state.h"

// It stands for those that a vCPU uses after too many others.
#define OTHER_ADDRESSES (~0ULL)

typedef struct AccessKey {
    Slot slot;
    __u32 kind;
    __u64 address;
    ExitReason reason; // 0 where exits are not traced
} AccessKey;

typedef struct AccessCounts {
    __u64 count;
    __u64 handling_ns;
} AccessCounts;
