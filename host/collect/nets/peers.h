// What a tenant had sent into a veth by the time that it was removed. The host's end takes that
// count from the tenant's, and the kernel parts the two before it announces their removal.
#pragma once

#include "host/collect/nets/shared.h"

#include <stdbool.h>

typedef struct peers_bpf Peers;

// NULL if the kernel does not let BPF hook its functions.
Peers *peers_new(void);
void peers_free(Peers *peers);

void peers_watch(Peers *peers, const Peer *peer);

// Ends the watch, and gives the peer's counts as of when it went down. False if there was no watch.
bool peers_take(Peers *peers, const Peer *peer, PeerTotals *totals);
