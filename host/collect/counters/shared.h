// What the counters' BPF program and its loader share.
#pragma once

#include <linux/types.h>

enum {
    MAX_EVENTS = 16
};

// One event's figures for one of the ledger's slots. The program adds, and the reader takes away.
typedef struct EventCounts {
    __u64 count;
    __u64 enabled_ns;
    __u64 missed_ns; // while other events had the PMU
} EventCounts;
