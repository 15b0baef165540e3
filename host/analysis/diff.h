// Compares a view of two recordings. Rows are matched by name, and figures become rates, so that
// recordings of different lengths, and of tenants that were restarted in between, compare.
#pragma once

#include "host/analysis/analysis.h"

// Fails if the filter of A, which B shares, has a name that neither recording knows. A tenant that
// only one has may be the very change, so the filter must allow absence.
bool diff_check_filter(Analysis *a, Analysis *b, GError **error);

// Each rate X is three columns: a_X, b_X and change_X. The largest changes come first. VIEW must
// have a `diff`.
Table *diff_compute(Analysis *a, Analysis *b, const char *view, GError **error);
