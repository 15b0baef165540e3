// Gathers an interval's slices of threads' time, and stores them once it is known whose they were.
#pragma once

#include "host/ledger/deltas.h"

typedef struct Slices Slices;

typedef struct {
    uint64_t start_ns; // since the recording began
    uint64_t end_ns;
    Slot slot;
    uint16_t cpu;
    uint16_t state;  // a ThreadState, unless it is a slice of an exit
    ExitReason exit; // or 0
} Slice;

// It asks the callbacks who threads are, and the names of exits.
Slices *slices_new(Writer *writer, const DeltaCallbacks *callbacks);
void slices_free(Slices *slices);

// An empty slice is passed over, and so is the time that any thread but a vCPU spends off its CPU.
void slices_add(Slices *slices, const Slice *slice);

void slices_flush(Slices *slices);
