// What the disks' BPF program and its loader share.
#pragma once

#include <linux/types.h>

enum {
    DISK_NAME_SIZE = 32,
    // Four an octave, from 1024 ns to a minute. The last takes all that is longer.
    LATENCY_BUCKETS = 108,
    LATENCY_SHIFT = 8, // a bucket counts in steps of 256 ns
};

// How a request's tenant is known.
typedef enum {
    PAYER_TENANT,    // by its own id
    PAYER_CGROUP,    // by a cgroup of the tenants' hierarchy
    PAYER_IO_CGROUP, // by a cgroup of the I/O controller's
} PayerKind;

typedef struct Payer {
    __u64 id;
    __u64 kind;
} Payer;

typedef struct DiskRequest {
    Payer payer;
    __u64 submitted_ns;
    __u64 issued_ns; // 0 until then
} DiskRequest;

typedef struct DiskKey {
    Payer payer;
    char disk[DISK_NAME_SIZE];
} DiskKey;

// These only grow. The arrays of two are for reads, then writes.
typedef struct DiskSums {
    __u64 requests[2];
    __u64 bytes[2];
    __u64 queue_ns;
    __u64 device_ns;
    __u32 latencies[LATENCY_BUCKETS];
} DiskSums;
