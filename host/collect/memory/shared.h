// What the BPF program for reclaim and unmaps shares with its loader. A `limit` is the id of the
// memory cgroup whose limit was reached, or 0 where the host was short.
#pragma once

#include <linux/types.h>

typedef struct ReclaimKey {
    __u64 limit;
    __u64 slot; // the ledger's, of the thread that allocated; SLOT_UNKNOWN if it is not to blame
} ReclaimKey;

typedef struct ReclaimSums {
    __u64 count; // of the times that it reclaimed, or woke kswapd
    __u64 pages; // that it reclaimed itself
} ReclaimSums;

typedef enum {
    UNMAP_RECLAIM,
    UNMAP_KSM,
    UNMAP_NUMA,
    UNMAP_COMPACTION,
    UNMAP_BALLOON,
    UNMAP_OTHER,
    UNMAP_CAUSES,
} UnmapCause;

typedef struct UnmapKey {
    __u64 limit;
    __u32 host_pid; // of the VM
    __u32 slot;     // of the thread that did it, unless that is the VM's own or memory was short
    __u32 cause;
    __u32 is_shortage; // reclaim that an allocation caused, and that nobody asked for
} UnmapKey;

typedef struct UnmapSums {
    __u64 count;
    __u64 bytes;
    char thread[16]; // the name of the key's slot
} UnmapSums;
