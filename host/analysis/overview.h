// The table of `top`: each tenant's load, beside the time that it lost, the main cause of that and
// its longest stall.
#pragma once

#include "host/analysis/analysis.h"

// The minor columns of its layout are all about 6 characters wide.
Table *overview_compute(Analysis *analysis, GError **error);

// What the window is: "5.00 s of kvm-17, from 2025-03-01 14:03:20 UTC: the note".
char *overview_title(Analysis *analysis);

// Tells of the longest stall of a VM or container, if it is long enough for a finding: "At 14:03:21
// web-01 stalled for 400 ms (neighbour: gzip in batch)". Else, or at a fault, it gives NULL.
char *overview_stall(Analysis *analysis);
