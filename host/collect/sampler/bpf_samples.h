// Loads the BPF sampler, has an event drive it on every CPU, and decodes what it writes.
#pragma once

#include "host/collect/sampler/sample.h"
#include "host/collect/source.h"

#include <linux/perf_event.h>

typedef struct BpfSamples BpfSamples;

// It needs the ledger. FUNC is called from bpf_samples_drain().
BpfSamples *bpf_samples_new(const Collection *collection, const struct perf_event_attr *event,
                            SampleFunc *func, void *data, GError **error);
void bpf_samples_free(BpfSamples *samples);

void bpf_samples_start(BpfSamples *samples);
void bpf_samples_stop(BpfSamples *samples);

// Becomes readable when the ring is too full to wait for the next drain.
int bpf_samples_fd(const BpfSamples *samples);

// It counts what was lost, in `quality`.
void bpf_samples_drain(BpfSamples *samples);
