// libtracecmd refuses a truncated trace.dat whole. This makes a copy that it will take, by
// rewriting the index of the CPUs' data to cover only what is there.
#pragma once

#include "host/collect/import/input.h"

// Leaves a whole file alone. For a truncated one it warns, and moves the input to the mended copy;
// it fails if no event is left. The input must be a file.
bool trace_dat_repair(TraceInput *input, TraceSink *sink, GError **error);
