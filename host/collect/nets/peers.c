#include "host/collect/nets/peers.h"

#include "host/collect/bpf/loader.h"

#include "host/collect/nets/peers.skel.h"

Peers *peers_new(void)
{
    Peers *peers = peers_bpf__open_opts(loader_options());
    if (peers && loader_load(peers->skeleton) && peers_bpf__attach(peers) == 0)
        return peers;
    peers_free(peers);
    return NULL;
}

void peers_free(Peers *peers)
{
    peers_bpf__destroy(peers);
}

void peers_watch(Peers *peers, const Peer *peer)
{
    bpf_map__update_elem(peers->maps.peer_totals, peer, sizeof *peer, &(PeerTotals){ 0 },
                         sizeof(PeerTotals), BPF_ANY);
}

bool peers_take(Peers *peers, const Peer *peer, PeerTotals *totals)
{
    return bpf_map__lookup_and_delete_elem(peers->maps.peer_totals, peer, sizeof *peer, totals,
                                           sizeof *totals, 0) == 0;
}
