// Turns what a thread's histogram of waits has gained into rows.
#pragma once

#include "host/ledger/state.h"
#include "host/recording/writer.h"

typedef struct WaitCounts WaitCounts;

WaitCounts *wait_counts_new(Writer *writer);
void wait_counts_free(WaitCounts *counts);

// Keeps a SAMPLE_CARRY until its thread has been read with the count wrapped.
void wait_counts_carry(WaitCounts *counts, const WaitSample *sample);

// Drops the carries so far.
void wait_counts_open(WaitCounts *counts);

// Adds what WAITS have gained over RECORDED, and makes them equal. ROW comes with its keys and the
// length of any open wait, and is filled in.
void wait_counts_record(WaitCounts *counts, WaitRow *row, Slot slot, const Waits *waits,
                        Waits *recorded);

// Comes after the threads of an interval.
void wait_counts_flush(WaitCounts *counts);
