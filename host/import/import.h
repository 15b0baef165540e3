// Makes a recording from another tool's trace: perf.data, trace.dat, or ftrace text.
#pragma once

#include "host/guests/access/access_options.h"
#include "host/import/trace.h"
#include "host/recording/writer.h"

// Any of these may be NULL, or false.
typedef struct {
    const GuestOptions *guests;
    char **debug_dirs;
    void (*show_progress)(const char *text);
    const char *event; // whose samples make the profile
    bool keeps_slices; // which only the trace export needs, and which grow with the trace
} ImportSettings;

// Reads FD, a file, a pipe or a folder of perf's, and closes it. NAME is for messages. The caller
// closes the writer.
bool import_trace(int fd, const char *name, const ImportSettings *settings, Writer *writer,
                  GError **error);
