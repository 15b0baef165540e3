// One incident trips several rules, in several windows, and for both sides of a contention.
#pragma once

#include "host/analysis/findings/rule.h"

// Sets `replaced_by` in each of FINDINGS that another already tells of, and takes back advice
// against tenants that another excuses. Where two would do, the rule that comes first in RULES
// stays.
void overlaps_resolve(GPtrArray *findings, const Rule *const *rules);
