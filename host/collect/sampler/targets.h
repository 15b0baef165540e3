// The processes and tenants to which -p and --tenant narrow the sampling. With neither, it is all.
#pragma once

#include "host/collect/sampler/sample.h"
#include "host/collect/source.h"

#include <perf/event.h>

typedef struct Targets Targets;

Targets *targets_new(const Collection *collection);
void targets_free(Targets *targets);

// Give these the records and samples in order of time: a target's new children are targets too.
void targets_apply(Targets *targets, const union perf_event *record);
bool targets_want(Targets *targets, const Sample *sample);

// At the end: warns if they had no sample at all.
void targets_finish(const Targets *targets);
