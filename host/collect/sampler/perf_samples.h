// The sampler without BPF. perf's samples do not say whose a thread is, so that is read from /proc
// and remembered for a second. They know nothing of exits or victims.
#pragma once

#include "host/collect/sampler/perf_rings.h"
#include "host/collect/sampler/sample.h"
#include "host/collect/source.h"

typedef struct PerfSamples PerfSamples;

// It has EVENT ask for all that perf_samples_decode() reads.
PerfSamples *perf_samples_new(const Collection *collection, struct perf_event_attr *event);
void perf_samples_free(PerfSamples *samples);

// Give these the records in order of time.
Sample *perf_samples_decode(PerfSamples *samples, const union perf_event *record);
void perf_samples_apply(PerfSamples *samples, const union perf_event *record);

// When a module has come or gone.
void perf_samples_forget_kvm(PerfSamples *samples);
