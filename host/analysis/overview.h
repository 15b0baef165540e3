// The table of `top`: each tenant's use of CPU, memory, disks and the network, beside the time that
// it lost, the main cause of that and its longest stall.
#pragma once

#include "host/analysis/analysis.h"

// Its layout has every column.
Table *overview_compute(Analysis *analysis, GError **error);

// A layout with the columns that fit WIDTH (0 is no limit). Those about the same resource as the
// column SORTED_BY, which may be NULL, are chosen first. It goes by the width and not by the rows,
// or columns would come and go from one refresh to the next. Free it.
Display *overview_layout(const char *sorted_by, unsigned width);

// What the window is: "5.00 s of kvm-17, from 2025-03-01 14:03:20 UTC: the note".
char *overview_title(Analysis *analysis);

// Tells of the longest stall of a VM or container, if it is long enough for a finding: "At 14:03:21
// web-01 stalled for 400 ms (neighbour: gzip in batch)". Else, or at a fault, it gives NULL.
char *overview_stall(Analysis *analysis);
