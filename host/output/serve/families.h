// The metrics that Prometheus gets: each is a column, or several, of one of the views.
#pragma once

#include <stdbool.h>

enum {
    MAX_FAMILY_LABELS = 3,
    MAX_FAMILY_COLUMNS = 4
};

typedef struct {
    const char *label;
    const char *column;
} FamilyLabel;

typedef struct {
    const char *name; // a counter's ends in _total; any other is a gauge
    const char *help;
    const char *view;
    // The first label names the tenant, unless the family is about virtprof itself.
    FamilyLabel labels[MAX_FAMILY_LABELS];
    // Several columns are told apart by one more label, whose value each gives.
    const char *columns_label;
    FamilyLabel columns[MAX_FAMILY_COLUMNS];
    const char *what;  // takes only the row of `quality` with this name
    bool is_selective; // a tenant gets series only for its few largest rows
} Family;

// Those of one view stand together. The list ends with an empty entry.
const Family *families_all(void);

// The columns of a view that any family reads, ending with NULL. Free only the array.
const char **families_columns(const char *view);

// The label's value for a row that has TEXT, which may be NULL, in its column.
const char *family_label_value(const FamilyLabel *label, const char *text);

// An expression that adds up the family's columns.
char *family_sum_sql(const Family *family);
