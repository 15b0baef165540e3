// What the commands that read a recording share: the FILE argument and the filters.
#pragma once

#include "host/analysis/analysis.h"

// For cli_parse(). FILTER starts empty, and what it is given lasts as long as the process.
GOptionGroup *input_filter_options(Filter *filter);

// Opens a FILE argument; NULL is virtprof.data.
Recording *input_open(const char *path, GError **error);
