// Tables on standard output, and the --format option that every command with a table takes.
#pragma once

#include "host/analysis/analysis.h"
#include "host/cli/options.h"
#include "host/output/output.h"

// For options_parse(). FORMAT starts as text.
OptionGroup *print_options(Format *format);

// Text fits the terminal. With text and CSV, the table's warnings go to standard error.
bool print_table(Table *table, Format format, GError **error);

// The findings, then the tenants. As text it fits one screen; CSV has only the tenants.
bool print_summary(Analysis *analysis, Format format, GError **error);

// The findings view as text, which is paragraphs and not a grid.
bool print_findings(Analysis *analysis, Table *findings, GError **error);

void print_warnings(const Table *table);

// Fails if anything that was printed did not get through.
bool print_flush(GError **error);

// The columns of the terminal on standard output, or of $COLUMNS, or else 0.
unsigned print_width(void);

// Its lines, and never fewer than a classic terminal's.
unsigned print_height(void);
