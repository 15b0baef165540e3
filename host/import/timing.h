// Accounts for the time of a trace's threads, by playing its events to the ledger's state machine.
// A trace without sched_switch cannot tell running from waiting: then only exits are counted.
#pragma once

#include "host/import/trace_threads.h"

typedef struct Timing Timing;

Timing *timing_new(Writer *writer, TraceThreads *trace_threads, bool keeps_slices);
void timing_free(Timing *timing);

void timing_expect(Timing *timing, TraceKind kind);
void timing_count_cpus(Timing *timing, uint32_t count);

// Comes before the events, and again when those so far have been dropped. Without IS_WHOLE the
// trace lacks some switches, and is read as if it had none.
void timing_begin(Timing *timing, bool is_whole);

// Looks through the first events for threads that the kernel hides, and for wake-ups.
void timing_preview(Timing *timing, const TraceEvent *events, size_t count);

// Says who was on a CPU at the beginning.
void timing_seat(Timing *timing, int32_t cpu, int32_t tid);

// The event's time is the recording's. CURRENT may be removed from the table of threads.
void timing_add(Timing *timing, const TraceEvent *event, KnownThread *current);

// For a sample that has become ROW.
void timing_add_sample(Timing *timing, const TraceEvent *event, const SampleRow *row);

// CPU may be TRACE_UNKNOWN.
void timing_lose(Timing *timing, int32_t cpu);

// Comes before the last flush.
void timing_finish(Timing *timing);

// Adds the rows of the interval that ends at END_NS.
void timing_flush(Timing *timing, int64_t end_ns);

bool timing_misses_wakeups(const Timing *timing);
void timing_explain(const Timing *timing, ImportNote *note);
