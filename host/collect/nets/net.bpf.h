// The kernel's types for interfaces.
#pragma once

#include "host/collect/bpf/kernel.bpf.h"
#include "host/collect/nets/shared.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    unsigned int inum;
};

struct net {
    struct ns_common ns;
};

struct netdev_rx_queue {
    struct rps_map *rps_map;
};

struct net_device {
    struct netdev_rx_queue *_rx;
    int ifindex;
    unsigned int flags;
    struct {
        struct net *net;
    } nd_net;
};

struct sk_buff {
    struct net_device *dev;
    int skb_iif;
};

struct rtnl_link_stats64 {
    __u64 tx_packets;
    __u64 tx_bytes;
};

#pragma clang attribute pop
