// One event, counted on every CPU through libperf.
#pragma once

#include "host/collect/counters/event.h"

typedef struct Counter Counter;

// It starts out disabled.
Counter *counter_new(const char *name, struct perf_cpu_map *cpus, GError **error);
void counter_free(Counter *counter);

const char *counter_name(const Counter *counter);
void counter_enable(Counter *counter);

// The part of the time since the last call in which the event was on the PMU, over all CPUs.
double counter_take_running_fraction(Counter *counter);

// A CPU that comes online has no event, even if it had one before. This opens one, disabled, and
// gives its descriptor, or -1 with errno set.
int counter_open_on(const Counter *counter, int cpu);

// The descriptor on the CPU at this index of CPUS, or -1. The counter owns it.
int counter_fd(const Counter *counter, int cpu_index);
