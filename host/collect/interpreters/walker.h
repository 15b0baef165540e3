// Has the stacks of interpreters walked at each sample. It costs nothing until the resolver finds
// an interpreter in a sampled process: only then is its BPF program loaded.
#pragma once

#include "host/collect/source.h"

struct bpf_object;

typedef struct Walker Walker;

// SAMPLER is loaded, has the maps of call.bpf.h, and outlives the walker.
Walker *walker_new(const Collection *collection, const struct bpf_object *sampler,
                   bool is_on_tracepoint, unsigned ring_bytes);
void walker_free(Walker *walker);

// The items of interpreted_stack.h for a sample, or NULL. Ask for each CPU's samples in their
// order.
GBytes *walker_take(Walker *walker, int cpu, uint64_t time_ns);

// It counts what was lost, in `quality`.
void walker_count_losses(Walker *walker);
