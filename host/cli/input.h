// What the commands that read a recording share: the FILE argument and the filters.
#pragma once

#include "host/analysis/analysis.h"
#include "host/cli/cli.h"

// For cli_parse(). FILTER starts empty, and what it is given lasts as long as the process.
GOptionGroup *input_filter_options(Filter *filter);

// Opens a FILE argument; NULL is virtprof.data.
Recording *input_open(const char *path, GError **error);

// Like cli_fail(), but a filter that turns out to be malformed counts as bad usage.
int input_fail(const Command *command, const GError *error);
