// What the ledger has missed or had no room for, as rows of the `quality` view.
#pragma once

#include "host/collect/ledger/probe.h"

typedef struct {
    uint64_t counts[7];
} Losses;

Losses losses_read(const Probe *probe, uint64_t time_ns);

// Adds the rows for what LOSSES have gained over RECORDED, and makes them equal.
void losses_record(const Losses *losses, Losses *recorded, Writer *writer, bool knows_quota);
