// Tables on standard output, and the --format option that every command with a table takes.
#pragma once

#include "host/cli/options.h"
#include "host/output/output.h"

// For options_parse(). FORMAT starts as text.
OptionGroup *print_options(Format *format);

// Text fits the terminal. With text and CSV, the table's warnings go to standard error.
bool print_table(Table *table, Format format, GError **error);

void print_warnings(const Table *table);

// Fails if anything that was printed did not get through.
bool print_flush(GError **error);

// The columns of the terminal on standard output, or of $COLUMNS, or else 0.
unsigned print_width(void);

// Its lines, and never fewer than a classic terminal's.
unsigned print_height(void);
