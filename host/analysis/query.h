// The user's own SQL, over the views.
#pragma once

#include "host/analysis/analysis.h"

// Runs one SELECT in which each view is a table, and refuses anything else. The result comes a page
// at a time, so the analysis must outlive it.
Table *query_run(Analysis *analysis, const char *sql, GError **error);
