// What is sampled: by which event, on which CPUs, and in which spaces.
#pragma once

#include "host/collect/sampler/sample.h"
#include "host/collect/source.h"

#include <linux/perf_event.h>

typedef struct Sampling Sampling;

Sampling *sampling_new(const Collection *collection);
void sampling_free(Sampling *sampling);

// The event, as it is to be opened.
const struct perf_event_attr *sampling_event(const Sampling *sampling);

// Those of -C, or else all but the ones that the kernel keeps free of interrupts (nohz_full).
bool sampling_has_cpu(const Sampling *sampling, int cpu);
unsigned sampling_count_cpus(const Sampling *sampling); // that are online

// The kernel does not apply all of -C and of the event's modifiers, so each sample is asked about.
bool sampling_wants(const Sampling *sampling, const Sample *sample);

// Puts all this in the recording, with a warning if a CPU that is online is left out.
void sampling_describe(const Sampling *sampling);
