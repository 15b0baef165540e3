// The interrupts that a CPU is in. interrupts.bpf.c times them, and packets.bpf.c picks one of the
// packets of each timed softirq, to whose tenant all of its time then goes.
#pragma once

#include "host/collect/bpf/kernel.bpf.h"
#include "host/collect/interrupts/shared.h"

typedef struct {
    __u64 packet; // its address, until another packet has that
    __u32 seen;   // among how many it was picked
    PacketPath path;
} PacketSample;

// A start is 0 outside an interrupt, and in one that is not timed.
typedef struct {
    __u64 hard_start_ns;
    __u64 soft_start_ns;
    __u32 is_receiving; // the timed softirq is one that receives packets
    __u16 to_skip;      // of those, before the next is timed
    __u16 skipped;
    __u64 received_ns; // when the last that was timed ended
    PacketSample sample;
} Nesting;

DEFINE_MAP(irq_nesting, PERCPU_ARRAY, __u32, Nesting, 1);

static __always_inline Nesting *this_nesting(void)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(&irq_nesting, &zero);
}
