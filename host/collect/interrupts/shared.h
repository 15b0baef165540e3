// What the interrupts' BPF program and its loader share.
#pragma once

#include <linux/types.h>

typedef struct InterruptKey {
    __u32 slot; // the ledger's, of the thread that was interrupted
    __u32 cpu;
} InterruptKey;

typedef struct InterruptSums {
    __u64 hard_ns;
    __u64 soft_ns;
} InterruptSums;
