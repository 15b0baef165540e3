// Histograms with four buckets to an octave, for BPF and user space alike.
#pragma once

#include <linux/types.h>

// The sign bit stands in for branches, which would multiply the verifier's work.
static inline __attribute__((always_inline)) __u64 bucket_index(__u64 value)
{
    __u64 octave = 0;
#pragma GCC unroll 5
    for (__u64 shift = 16; shift; shift /= 2) {
        __u64 is_over = (3 - (value >> shift)) >> 63;
        __asm__("" : "+r"(is_over));
        value >>= shift * is_over;
        octave += shift * is_over;
    }
    return 4 * octave + value;
}

static inline __u64 bucket_low(__u64 bucket)
{
    return bucket < 4 ? bucket : (4 + bucket % 4) << (bucket / 4 - 1);
}
