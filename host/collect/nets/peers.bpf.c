// Keeps the counts of a veth's peer as it goes down. The kernel reads them then, for a message to
// the peer's own namespace.

#include "host/collect/nets/net.bpf.h"

enum {
    IFF_UP = 1
};

// User space adds and deletes the keys.
DEFINE_MAP(peer_totals, HASH, Peer, PeerTotals, 8192);

SEC("fexit/dev_get_stats")
int BPF_PROG(on_stats, struct net_device *device, struct rtnl_link_stats64 *stats)
{
    if (device->flags & IFF_UP)
        return 0;
    Peer peer = { device->nd_net.net->ns.inum, device->ifindex };
    PeerTotals *totals = bpf_map_lookup_elem(&peer_totals, &peer);
    if (totals && stats->tx_packets > totals->tx_packets)
        *totals = (PeerTotals){ stats->tx_bytes, stats->tx_packets };
    return 0;
}
