// Charges the softirqs that receive packets to tenants: to the one that sent a packet, or, if it
// came from outside, to the one that it was for.
#pragma once

#include "host/collect/interrupts/shared.h"
#include "host/collect/source.h"

struct bpf_map;

typedef struct Packets Packets;

// The maps are those of interrupts.bpf.c.
Packets *packets_new(const Collection *collection, const struct bpf_map *nesting,
                     const struct bpf_map *sums);
void packets_free(Packets *packets);

// Empties the sums into Collection.indirect.
void packets_take(Packets *packets);

// Tries again those that were nobody's, since a new link finds its owner in the nets' flush. Where
// much comes from outside, packets are followed to their tenants from then on.
void packets_flush(Packets *packets, const Tick *tick);
