// The views: each turns an analysis into a table.
//
// To add one, write views/view_NAME.sql and give it a line in views.c. The file is one SELECT,
// worst rows first, that joins `shown` (see analysis.h) for `name AS tenant, key AS tenant_key`.
#pragma once

#include "host/analysis/analysis.h"

typedef struct {
    const char *name;
    const char *summary;
    const char *sql;
    Table *(*compute)(Analysis *analysis, GError **error); // in place of SQL
    const Display *layout;                                 // may be NULL
    const char *when_empty;                                // why there may be no rows
    bool obeys_exit;                                       // --exit narrows it
    bool has_long_tail; // a terminal gets only its first screenful
} View;

// In the order of the manual, ending with an empty entry.
const View *views_all(void);

// The error suggests the nearest names.
const View *view_find(const char *name, GError **error);

// All the rows of the view with that name.
Table *view_table(Analysis *analysis, const char *name, GError **error);

// Only COLUMNS of a view that is written in SQL, in falling order of the expression LEAD. That
// costs far less than the whole.
Table *view_columns(Analysis *analysis, const char *name, const char *const *columns,
                    const char *lead, GError **error);

// All the rows through FILTER in place of the analysis's own, over the same window.
Table *view_table_through(Analysis *analysis, const char *name, const Filter *filter,
                          GError **error);

// Makes each view that is written in SQL a table of that name, for further queries.
bool views_define(Analysis *analysis, GError **error);

// A view a page at a time, for output_table(). The analysis must outlive the table.
Table *view_pages(Analysis *analysis, const View *view, GError **error);
