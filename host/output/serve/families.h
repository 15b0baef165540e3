// Reads a view for its metrics.
#pragma once

#include "host/analysis/views.h"

// Only the columns that the view's families need, which costs far less than the whole. The largest
// rows come first, so they are the ones that get series.
Table *families_select(Analysis *analysis, const View *view, GError **error);

// The label's value for a row that has TEXT, which may be NULL, in its column.
const char *family_label_value(const FamilyLabel *label, const char *text);
