// The views: each turns an analysis into a table. views/view.h says how to add one.
#pragma once

#include "host/analysis/views/view.h"

// In the order of the manual, ending with NULL.
extern const View *const all_views[];

// Their names, likewise. Free only the array.
const char **views_names(bool only_with_diff);

// The error suggests the nearest names.
const View *view_find(const char *name, GError **error);

// All the rows of a view, or of the one with that name.
Table *view_rows(Analysis *analysis, const View *view, GError **error);
Table *view_table(Analysis *analysis, const char *name, GError **error);

// Why a view has no rows: that the thing was not measured, or else that it did not happen. The
// second gives only the former. Either may be NULL.
char *view_explain_empty(Analysis *analysis, const View *view);
char *view_explain_blindness(Analysis *analysis, const View *view);

// Makes each view that is written in SQL a table of that name, for further queries.
bool views_define(Analysis *analysis, GError **error);

// A view a page at a time, for output_table(). The analysis must outlive the table.
Table *view_pages(Analysis *analysis, const View *view, GError **error);
