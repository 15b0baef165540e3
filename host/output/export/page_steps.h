// Cuts a window into the steps of the page's timeline. The page's script sums whole steps.
#pragma once

#include "host/analysis/analysis.h"

typedef struct {
    Span span;
    int64_t duration_ns; // less any gaps in the recording
    bool ends_period;    // culprits are known only for the steps from one such end to the next
} PageStep;

// About 120 steps, in order, and more so that each of the first 150 FINDINGS has its own.
GArray *page_steps_list(Analysis *analysis, const Table *findings, GError **error);
