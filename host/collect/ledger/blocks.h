// Turns the hooks' account of blocked threads into rows and stalls. The time of each kind of block
// is counted, and is split among functions and culprits by samples of the sleeps.
//
// An interval goes: blocks_add_sample() and blocks_read() in any order, then blocks_flush().
#pragma once

#include "host/collect/ledger/probe.h"
#include "host/collect/ledger/sleep_sample.h"
#include "host/ledger/deltas.h"

typedef struct Blocks Blocks;

// The collection has its ledger by the time of any other call.
Blocks *blocks_new(Collection *collection, Probe *probe, Deltas *deltas);
void blocks_free(Blocks *blocks);

// For a vCPU that has slept in its VMM since before the hooks came, which took it for any thread.
void blocks_adopt_vcpu(Blocks *blocks, Slot slot);

void blocks_add_sample(Blocks *blocks, const SleepSample *sample);
void blocks_read(Blocks *blocks, Slot slot, uint64_t time_ns);

// Makes what has been read so far the zero from which everything counts.
void blocks_open(Blocks *blocks, uint64_t time_ns);

// Call it before deltas_flush(), to which it gives the stalls.
void blocks_flush(Blocks *blocks, uint64_t time_ns);

// Frees a slot for another thread.
void blocks_forget(Blocks *blocks, Slot slot);
