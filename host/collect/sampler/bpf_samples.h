// Loads the BPF sampler, has an event drive it on the sampled CPUs, and decodes what it writes.
#pragma once

#include "host/collect/sampler/sampling.h"

typedef struct BpfSamples BpfSamples;

// It needs the ledger. FUNC is called from bpf_samples_drain().
BpfSamples *bpf_samples_new(const Collection *collection, const Sampling *sampling,
                            SampleFunc *func, void *data, GError **error);
void bpf_samples_free(BpfSamples *samples);

void bpf_samples_start(BpfSamples *samples);
void bpf_samples_stop(BpfSamples *samples);

// For a CPU that has come online: going offline ends its events for good.
bool bpf_samples_reopen(BpfSamples *samples, int cpu, GError **error);

// Becomes readable when the ring is too full to wait for the next drain.
int bpf_samples_fd(const BpfSamples *samples);

// It counts what was lost, in `quality`.
void bpf_samples_drain(BpfSamples *samples);
