// Gives a sample its stack, the host's or the guest's. That may take another thread, so a sample is
// written and freed only once its stack is ready and the caller has released it.
#pragma once

#include "host/collect/sampler/sample.h"
#include "host/collect/source.h"

// False if thinning leaves the sample out. That goes by the rows that earlier samples have added,
// so one that has a stack to unwind is weighed only afterwards, by sample_find_stack().
bool sample_weigh(const Collection *collection, Sample *sample);

void sample_find_stack(const Collection *collection, Sample *sample);
void sample_release(const Collection *collection, Sample *sample);

// Finishes every stack.
void sample_stacks_await(const Collection *collection);
