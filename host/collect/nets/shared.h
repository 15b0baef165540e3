// What the networks' BPF programs and their loaders share.
#pragma once

#include <linux/types.h>

typedef struct DropKey {
    __u32 ifindex;
    __u32 reason; // of the kernel's enum skb_drop_reason
} DropKey;

// The tenant's end of a veth.
typedef struct Peer {
    __u32 namespace_inode;
    __u32 ifindex;
} Peer;

typedef struct PeerTotals {
    __u64 tx_bytes;
    __u64 tx_packets;
} PeerTotals;
