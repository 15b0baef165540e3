// What can be said of a window beside its findings, once those have been computed. It never vouches
// for what was not looked at.
#pragma once

#include "host/analysis/analysis.h"

// The one paragraph for when there are no findings: what was checked, then verdict_gaps().
char *findings_verdict(Analysis *analysis);

// Whether the window measures waits at all.
bool verdict_has_waits(Analysis *analysis);

// What could not be checked, and what lost data may have hidden; or NULL.
char *verdict_gaps(Analysis *analysis);

// One line on the steal of a host that is itself a guest, from 1% of its time; else NULL.
char *verdict_host_steal(Analysis *analysis);
