// Finds the packet that a CPU is about to receive from its backlog, the queue through which veths,
// loopback and RPS pass theirs. That takes no hook on the packets themselves.
#pragma once

#include "host/collect/interrupts/nesting.bpf.h"
#include "host/collect/interrupts/news.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct napi_struct {
    struct net_device *dev;
};

struct sk_buff_head {
    __u32 qlen;
};

struct softnet_data {
    struct sk_buff_head process_queue;
    struct sk_buff_head input_pkt_queue;
    struct napi_struct backlog;
};

#pragma clang attribute pop

// From a CPU's Nesting to its softnet_data, which is the same distance on every CPU. Many kernels
// have no symbol for that variable, so it is learnt from the first poll of any backlog.
__u64 softnet_distance;

// A queue starts with the pointer to its first packet, or to itself.
static __always_inline struct sk_buff *first_packet(__u64 queue)
{
    __u64 first;
    bpf_probe_read_kernel(&first, sizeof first, (void *)queue);
    return first == queue ? NULL : (void *)first;
}

static __always_inline void sample_backlog(Nesting *nesting)
{
    if (!softnet_distance)
        return;
    __u64 softnet = address_of(nesting) + softnet_distance;
    struct sk_buff *packet =
        first_packet(softnet + bpf_core_field_offset(struct softnet_data, process_queue))
            ?: first_packet(softnet + bpf_core_field_offset(struct softnet_data, input_pkt_queue));
    if (packet)
        nesting->sample.path = path_from(BPF_CORE_READ(packet, dev));
}

// Every packet pays for this hook, so user space is told at once when it has done its job. Only a
// backlog is polled without a device.
SEC("raw_tp/napi_poll")
int BPF_PROG(on_poll, struct napi_struct *napi)
{
    const Nesting *nesting = this_nesting();
    if (softnet_distance || !nesting || !nesting->is_receiving || BPF_CORE_READ(napi, dev))
        return 0;
    softnet_distance =
        (__u64)napi - bpf_core_field_offset(struct softnet_data, backlog) - address_of(nesting);
    emit_news(NEWS_SOFTNET);
    return 0;
}
