// perf writes the formats of tracepoints at the end of its file, so a truncated file has none. This
// recognizes the four tracepoints that matter most by their records, where those prove it.
#pragma once

#include "host/import/perf_events.h"
#include "host/import/trace_input.h"

// Looks at the records from the input's position on, and binds the events that it recognizes.
void perf_salvage_formats(TraceInput *input, uint64_t end, PerfEvents *events);
