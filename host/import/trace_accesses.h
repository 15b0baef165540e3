// Counts a trace's accesses to ports, MMIO addresses and MSRs. They are kept by thread until the
// end of the interval, by when more is known of whose each thread is.
#pragma once

#include "host/import/trace.h"
#include "host/import/trace_threads.h"

typedef struct TraceAccesses TraceAccesses;

TraceAccesses *trace_accesses_new(Writer *writer, TraceThreads *threads);
void trace_accesses_free(TraceAccesses *accesses);

void trace_accesses_add(TraceAccesses *accesses, const KnownThread *thread,
                        const TraceAccess *access);

// The thread's exit has ended. Its time goes to its last access, if it had any.
void trace_accesses_end_exit(TraceAccesses *accesses, const KnownThread *thread,
                             Figure handling_ns);

// For a thread that is about to be removed.
void trace_accesses_end_thread(TraceAccesses *accesses, KnownThread *thread);

// Adds the interval's rows. Without HAS_TIMES, their handling time is unknown.
void trace_accesses_flush(TraceAccesses *accesses, bool has_times);
