// Makes a recording from another tool's trace: perf.data, trace.dat, or ftrace text.
#pragma once

#include "host/collect/import/trace.h"
#include "host/recording/writer.h"
#include "host/resolve/guest_options.h"

// Any of these may be NULL.
typedef struct {
    const GuestOptions *guests;
    char **debug_dirs;
    void (*show_progress)(const char *text);
} ImportSettings;

// Reads FD, a file or a pipe, and closes it. NAME is for messages. The caller closes the writer.
bool import_trace(int fd, const char *name, const ImportSettings *settings, Writer *writer,
                  GError **error);
