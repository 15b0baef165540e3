// The two hooks on softirqs. Calling them takes the kernel a twentieth of a small packet's time,
// whatever they do. So while a CPU is flooded with softirqs they are off for half of the time, and
// the other half counts twice.
#pragma once

#include "host/recording/writer.h"

struct interrupts_bpf;

typedef struct SoftirqHooks SoftirqHooks;

// Attaches them. Returns NULL and sets errno on failure.
SoftirqHooks *softirq_hooks_new(struct interrupts_bpf *bpf, Writer *writer);
void softirq_hooks_free(SoftirqHooks *hooks);

// For each NEWS_FLOOD. It does not wait.
void softirq_hooks_relieve(SoftirqHooks *hooks);
