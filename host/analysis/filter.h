// Finds the tenants, processes and exit reason that a Filter names, for analysis.c.
#pragma once

#include "host/analysis/analysis.h"

// Makes the tables that analysis.h promises.
bool filter_define(Recording *recording, GError **error);

// Fills them from the analysis's filter.
bool filter_apply(Analysis *analysis, GError **error);
