// Does for a trace.dat what libtracecmd does not: it checks the clock, and saves what a truncated
// file holds, by making a copy whose index covers only the data that is there.
#pragma once

#include "host/import/trace_input.h"

// The input must be a file. If that is truncated, this warns, and moves the input to the mended
// copy; or fails, where no event is left.
bool trace_dat_prepare(TraceInput *input, TraceSink *sink, GError **error);
