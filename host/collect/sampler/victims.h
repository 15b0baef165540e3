// Ties an interval's samples to the tenants that waited for the CPU on which each was taken.
//
// A sample counts once for each waiting thread, as wait_ns does. With a thousand tenants in one run
// queue that would be a thousand rows a sample, so a victim with more than its part of a budget
// gets a random selection instead, weighted so that its total stays exact.
#pragma once

#include "host/collect/sampler/sample.h"
#include "host/ledger/stalls.h"

// From start_ns up to end_ns, on the samples' clock. It may reach outside the interval.
typedef struct {
    RowId victim;
    int cpu;
    int64_t start_ns;
    int64_t end_ns;
} Wait;

// Adds victims to SAMPLES, which are in order of time: BUDGET in all at most, or one for each
// victim.
void victims_match(const GPtrArray *samples, const GArray *waits, size_t budget);

typedef struct {
    StallSpan span;
    pid_t runner_tid;
} StallRunner;

// Adds each stall to a few of the samples that were taken of its runner.
void victims_match_stalls(const GPtrArray *samples, const GArray *runners);
