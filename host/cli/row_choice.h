// --sort and --limit: which rows of a table are printed, and in what order.
#pragma once

#include "host/analysis/table.h"
#include "host/cli/options.h"

typedef struct {
    const char *sort; // columns with commas between, or NULL for the table's own order
    size_t limit;     // 0 for none
} RowChoice;

// For options_parse(). What CHOICE is given lasts as long as the process.
OptionGroup *row_choice_options(RowChoice *choice);

bool row_choice_is_given(const RowChoice *choice);

// The name of the column of TABLE that a user means by TYPED: its own, that without its unit, or
// its heading. Any other is a fault of usage.
const char *row_choice_find_column(const Table *table, const char *typed, GError **error);

// It turns the table's pages as far as it needs to, and leaves one.
bool row_choice_apply(const RowChoice *choice, Table *table, GError **error);
