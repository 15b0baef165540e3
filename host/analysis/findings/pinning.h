// Words on pinning, for the cases that have the columns of `fact_pinned`, null or not.
#pragma once

#include "host/analysis/findings/rule.h"

// Adds to the evidence, if the tenant is kept to busy CPUs while others are spare.
void pinning_show(Finding *finding);

// Gives the advice, and returns true, if spare CPUs near the tenant would have helped it.
bool pinning_advise(Finding *finding);

// For a VM whose vCPUs wait behind its own threads of another ROLE.
void pinning_advise_on_helpers(Finding *finding, const char *role);
