// The table of `top`: each tenant's load, beside its main culprit and its exits.
#pragma once

#include "host/analysis/analysis.h"

Table *overview_compute(Analysis *analysis, GError **error);

// What the window is: "5.00 s of kvm-17, from 2025-03-01 14:03:20 UTC: the note".
char *overview_title(Analysis *analysis);
