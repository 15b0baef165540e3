// What the disks' BPF program and its loader share.
#pragma once

#include "host/collect/disks/latency.h"

enum {
    DISK_NAME_SIZE = 32,
};

// How a request's tenant is known.
typedef enum {
    PAYER_TENANT,    // by its own id
    PAYER_CGROUP,    // by a cgroup of the tenants' hierarchy
    PAYER_IO_CGROUP, // by a cgroup of the I/O controller's
} PayerKind;

typedef struct DiskKey {
    __u64 payer;
    __u32 payer_kind;
    __u32 disk; // its diskseq, which no other disk will have
} DiskKey;

typedef struct DiskRequest {
    __u64 bio; // the address of the one that started it
    DiskKey key;
    __u64 submitted_ns;
    __u64 issued_ns; // 0 until then
} DiskRequest;

// The bios that an I/O limit held back. The arrays of two are for reads, then writes.
typedef struct ThrottleSums {
    __u64 bios[2];
    __u64 bytes[2];
    __u64 wait_ns;
    __u64 held_ns;       // in which any of them waited
    __u64 held_until_ns; // when the last was let go
    __u64 io_cgroup;     // of the last
} ThrottleSums;

// These only grow.
typedef struct DiskSums {
    __u64 requests[2];
    __u64 bytes[2];
    __u64 queue_ns;
    __u64 device_ns;
    __u64 flushes;
    __u64 flush_ns;
    __u64 async_writes;
    __u64 async_ns;
    ThrottleSums throttle;
    __u32 latencies[LATENCY_BUCKETS];
    char disk[DISK_NAME_SIZE]; // written first and copied last, so that any sums come with it
} DiskSums;
