// The interrupts that a CPU is in. All the time of a softirq goes to the tenant of one of its
// packets, which backlog.bpf.h or packets.bpf.c picks.
#pragma once

#include "host/collect/interrupts/shared.h"
#include "host/collect/nets/net.bpf.h"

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
    __u64 flood_count; // of those that have come in quick succession
    PacketSample sample;
} Nesting;

// An ifindex means something only in its own network namespace.
const volatile __u32 our_namespace;

DEFINE_MAP(irq_nesting, PERCPU_ARRAY, __u32, Nesting, 1);

static __always_inline Nesting *this_nesting(void)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(&irq_nesting, &zero);
}

// That of a packet which has just come in on DEVICE.
static __always_inline PacketPath path_from(const struct net_device *device)
{
    __u32 namespace = BPF_CORE_READ(device, nd_net.net, ns.inum);
    if (namespace != our_namespace)
        return (PacketPath){ .namespace = namespace };
    PacketPath path = { .from = BPF_CORE_READ(device, ifindex) };
    if (bpf_core_field_exists(struct netdev_rx_queue, rps_map))
        path.is_steered = BPF_CORE_READ(device, _rx, rps_map) != NULL;
    return path;
}
