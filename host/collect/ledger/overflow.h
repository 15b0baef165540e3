// The time of threads that were refused slots. The kernel sums it by tenant, in overflow slots, and
// this tells it which cgroups are tenants.
#pragma once

#include "host/collect/ledger/owners.h"
#include "host/collect/ledger/probe.h"
#include "host/ledger/deltas.h"

typedef struct Overflow Overflow;

Overflow *overflow_new(Collection *collection, Probe *probe, Owners *owners, Deltas *deltas);
void overflow_free(Overflow *overflow);

void overflow_read(Overflow *overflow, uint64_t time_ns);

// Makes what has been read so far the zero from which everything counts.
void overflow_open(Overflow *overflow);

// Adds the rows, and frees the slots that are no longer used. Call it after deltas_flush().
void overflow_flush(Overflow *overflow);
