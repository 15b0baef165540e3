// What the BPF program that times VMMs' requests and its loader share.
#pragma once

#include "host/collect/disks/latency.h"
#include "host/collect/storage/ops.h"

enum {
    FILE_NAME_SIZE = 68,
    VMM_FILTER_SIZE = 1 << 16,
};

typedef struct FileKey {
    __u64 tenant;
    __u32 op;
    char name[FILE_NAME_SIZE]; // without its folder
} FileKey;

typedef struct FileSums {
    __u64 requests;
    __u64 bytes;
    __u64 latency_ns;
    __u32 latencies[LATENCY_BUCKETS];
} FileSums;
