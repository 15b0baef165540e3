// Counts dropped packets by interface and reason.

#include "host/collect/nets/net.bpf.h"

// An ifindex means something only in its own network namespace.
const volatile __u32 our_namespace;
__u64 lost_drops;

// User space empties it once an interval.
DEFINE_MAP(drop_counts, HASH, DropKey, __u64, 8192);

SEC("tp_btf/kfree_skb")
int BPF_PROG(on_drop, struct sk_buff *packet, void *location __attribute__((unused)), __u32 reason)
{
    const struct net_device *device = packet->dev;
    if (!device || device->nd_net.net->ns.inum != our_namespace)
        return 0;
    DropKey key = { device->ifindex, reason };
    __u64 *count = map_lookup_or_add(&drop_counts, &key, &(__u64){ 0 });
    if (count)
        __sync_fetch_and_add(count, 1);
    else
        __sync_fetch_and_add(&lost_drops, 1);
    return 0;
}
