// The table that the summary leads with: each tenant's lost time by cause, as a share of the time
// that it wanted to run, which is the whole of the findings too.
#pragma once

#include "host/analysis/analysis.h"

// Those that lost the most come first, and then the busiest. It has at most COUNT rows, and each
// has in `tenants` how many there are in all.
Table *lost_shares_compute(Analysis *analysis, unsigned count, GError **error);
