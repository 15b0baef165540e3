// What the commands that read a recording share: the FILE argument and the filters.
#pragma once

#include "host/analysis/analysis.h"
#include "host/cli/cli.h"
#include "host/collect/import/import.h"

// For cli_parse(). FILTER starts empty, and what it is given lasts as long as the process.
GOptionGroup *input_filter_options(Filter *filter);

// Opens a FILE argument; NULL is virtprof.data. Another tool's trace is imported, into memory.
Recording *input_open(const char *path, GError **error);

// Imports the trace at PATH, or with "-" the one on standard input.
bool input_import(const char *path, const ImportSettings *settings, Writer *writer, GError **error);

// Like cli_fail(), but a filter that turns out to be malformed counts as bad usage.
int input_fail(const Command *command, const GError *error);
