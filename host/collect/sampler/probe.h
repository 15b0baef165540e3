// Loads the BPF sampler, has an event drive it on every CPU, and decodes what it writes.
#pragma once

#include "host/collect/sampler/sample.h"
#include "host/collect/source.h"

#include <linux/perf_event.h>

typedef struct Probe Probe;

// It needs the ledger. FUNC is called from probe_drain().
Probe *probe_new(const Collection *collection, const struct perf_event_attr *event,
                 SampleFunc *func, void *data, GError **error);
void probe_free(Probe *probe);

void probe_start(Probe *probe);
void probe_stop(Probe *probe);

// Becomes readable when the ring is too full to wait for the next drain.
int probe_fd(const Probe *probe);

// It counts what was lost, in `quality`.
void probe_drain(Probe *probe);
