// What the kernel workers' BPF program and its loader share.
#pragma once

#include "host/ledger/state.h"

typedef enum {
    WORK_SOFTIRQ,
    WORK_WRITEBACK,
    WORK_PAGE_IN,
    WORK_KINDS,
} WorkKind;

typedef struct JobKey {
    Slot worker;
    __u32 kind;
    __u64 client; // the id of a memory cgroup, or for page-in the address of KVM's vCPU
} JobKey;

// They go by the worker's run time, so its sleeps count for nothing.
typedef struct JobTimes {
    __u64 done_ns;
    __u64 since_run_ns; // 0 unless it is at that job now
} JobTimes;
