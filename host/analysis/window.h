// The time that an analysis covers, and how well the recording's data fits it. For analysis.c.
#pragma once

#include "host/analysis/analysis.h"

// Sets the window that --from and --to ask for. Both add sentences to WARNINGS.
bool window_choose(Recording *recording, const Filter *filter, GPtrArray *warnings, GError **error);

// Tells of the parts of the window that have been thinned, or were recorded never or twice.
void window_warn(Recording *recording, GPtrArray *warnings);

// Any query may come upon more damage, so each table is told afresh.
void window_warn_of_damage(Recording *recording, Table *table);
