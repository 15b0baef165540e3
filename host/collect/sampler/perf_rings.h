// One perf event on every CPU, with its ring, through libperf. The rings carry the records of
// mappings and processes, and where BPF cannot be used the samples too. A CPU that is not sampled
// has a ring all the same, since what is mapped there may run anywhere. That takes no interrupts.
#pragma once

#include "host/collect/sampler/sampling.h"

#include <perf/event.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct PerfRings PerfRings;

// With no EVENT there are only records. Either way the rings start out disabled.
PerfRings *perf_rings_new(const Sampling *sampling, const struct perf_event_attr *event,
                          GError **error);
void perf_rings_free(PerfRings *rings);

void perf_rings_set_enabled(PerfRings *rings, bool is_enabled);

// For a CPU that has come online. What its old ring still holds is lost.
bool perf_rings_reopen(PerfRings *rings, int cpu, GError **error);

// The record lasts only for the call. Its time is on CLOCK_MONOTONIC.
typedef void PerfRecordFunc(const union perf_event *record, int64_t time_ns, void *data);

// Gives all that the rings hold, one CPU after another.
void perf_rings_drain(PerfRings *rings, PerfRecordFunc *func, void *data);

// How every record but a sample ends.
typedef struct {
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
    uint32_t cpu;
    uint32_t reserved;
} PerfSampleId;

// How every sample starts.
typedef struct {
    struct perf_event_header header;
    uint64_t address;
    PerfSampleId id;
} PerfSample;

const PerfSampleId *perf_record_id(const union perf_event *record);
