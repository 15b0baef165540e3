// Writes a table as text, JSON or CSV. Each turns the table's pages to the end.
#pragma once

#include "host/analysis/table.h"

#include <stdio.h>

typedef enum {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_CSV,
} Format;

// Fits the lines into WIDTH columns; 0 is no limit.
bool output_text(FILE *out, Table *table, unsigned width, GError **error);

// One object on one line. Only this format carries the warnings.
bool output_json(FILE *out, Table *table, GError **error);

bool output_csv(FILE *out, Table *table, GError **error);
bool output_csv_rows(FILE *out, Table *table, GError **error); // with no heading
