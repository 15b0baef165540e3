// The histogram of requests' times, for BPF and user space alike.
#pragma once

#include "host/ledger/buckets.h"

enum {
    // Four an octave, from 1024 ns to a minute. The last takes all that is longer.
    LATENCY_BUCKETS = 108,
    LATENCY_SHIFT = 8, // a bucket counts in steps of 256 ns
};

static inline __attribute__((always_inline)) __u64 latency_bucket(__u64 latency_ns)
{
    __u64 bucket = bucket_index(latency_ns >> LATENCY_SHIFT);
    __asm__("" : "+r"(bucket)); // so that the verifier sees the bound on what is returned
    return bucket < LATENCY_BUCKETS ? bucket : LATENCY_BUCKETS - 1;
}

static inline __s64 latency_bucket_low_ns(__u64 bucket)
{
    return (__s64)(bucket_low(bucket) << LATENCY_SHIFT);
}
