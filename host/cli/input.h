// What the commands that read a recording share: the FILE argument and the filters.
#pragma once

#include "host/analysis/analysis.h"
#include "host/cli/options.h"
#include "host/import/import.h"

// For options_parse(). FILTER starts empty, and what it is given lasts as long as the process.
OptionGroup *input_filter_options(Filter *filter);

// Opens a FILE argument; NULL is virtprof.data. It may be the folder of `serve`. Another tool's
// trace is imported, into memory.
Recording *input_open_recording(const char *path, GError **error);

// Such a recording, seen through the filters.
typedef struct {
    Recording *recording;
    Analysis *analysis;
    bool wants_slices; // of another tool's trace
} Input;

// INPUT starts as all zeros but for `wants_slices`, and must be cleared even after a failure.
bool input_open(Input *input, const char *path, const Filter *filter, GError **error);
void input_clear(Input *input);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Input, input_clear)

// The shell command that reports on PATH over the window of FILTER. Either may be NULL.
char *input_spell_report(const char *path, const Filter *filter);

// Imports the trace at PATH, or with "-" the one on standard input.
bool input_import(const char *path, const ImportSettings *settings, Writer *writer, GError **error);

// Like cli_fail(), but a filter that turns out to be malformed counts as bad usage.
int input_fail(const Command *command, const GError *error);
