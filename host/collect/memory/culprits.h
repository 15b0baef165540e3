// Chooses who is to blame when tenants compete for the memory under one limit, or for the host's.
// Every tenant that is short of memory causes reclaim, by bringing its own pages back, so causing
// it is not reason enough.
#pragma once

#include "host/recording/rows.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_MEMORY_CULPRITS = 4
};

// One of those who compete. All but the last two figures are of the recent past.
typedef struct {
    RowId tenant;
    double reclaimed_bytes; // to make room for it
    double grown_bytes;     // of resident plus swapped
    double major_faults;
    double resident_bytes;
    double swapped_bytes;
} Competitor;

typedef struct {
    const char *reason; // grew, allocates or holds; NULL if nobody is to blame
    unsigned count;     // at least 1
    struct {
        RowId tenant; // 0 for the victim's own part, and for the small ones
        double share;
    } parts[MAX_MEMORY_CULPRITS]; // the largest first
} MemoryCulprits;

#define NO_MEMORY_CULPRITS ((MemoryCulprits){ .count = 1, .parts = { { 0, 1 } } })

MemoryCulprits memory_culprits_choose(const Competitor *victim, const Competitor *others,
                                      size_t count);

// The part of WHOLE that goes to the culprit at INDEX. The parts add up to it exactly.
Figure memory_culprits_split(const MemoryCulprits *culprits, unsigned index, Figure whole);
