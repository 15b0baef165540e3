// Counts dropped packets by interface and reason.

#include "host/collect/bpf/kernel.bpf.h"
#include "host/collect/nets/shared.h"

char LICENSE[] SEC("license") = "GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    unsigned int inum;
};

struct net {
    struct ns_common ns;
};

struct net_device {
    int ifindex;
    struct {
        struct net *net;
    } nd_net;
};

struct sk_buff {
    struct net_device *dev;
};

#pragma clang attribute pop

// An ifindex means something only in its own network namespace.
const volatile __u32 our_namespace;

// User space empties it once an interval.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4096);
    __type(key, DropKey);
    __type(value, __u64);
} drop_counts SEC(".maps");

SEC("tp_btf/kfree_skb")
int BPF_PROG(on_drop, struct sk_buff *packet, void *location __attribute__((unused)), __u32 reason)
{
    const struct net_device *device = packet->dev;
    if (!device || device->nd_net.net->ns.inum != our_namespace)
        return 0;
    DropKey key = { device->ifindex, reason };
    __u64 *count = bpf_map_lookup_elem(&drop_counts, &key);
    if (count)
        __sync_fetch_and_add(count, 1);
    else
        bpf_map_update_elem(&drop_counts, &key, &(__u64){ 1 }, BPF_NOEXIST);
    return 0;
}
