// A pprof export for a store that refuses large profiles.
#pragma once

#include "host/output/export/export.h"

typedef struct {
    size_t max_samples; // pprof's samples, each of which is one stack
    size_t max_bytes;   // before compression
} PprofLimits;

// Where all would not fit, rare stacks are thinned. Each tenant's total stays exact.
bool export_pprof_within(FILE *out, Analysis *analysis, PprofLimits limits, GError **error);
