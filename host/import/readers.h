// The readers, one for each kind of trace. Their messages leave out the name of the file.
#pragma once

#include "host/import/trace_input.h"

#define KINDS_WE_READ "virtprof reads perf.data, trace.dat, and ftrace text"
#define PERF_MAGIC "PERFILE2"

// Tells the kind of the input by its contents, and reads it. Anything but a trace is refused with
// IMPORT_ERROR_FOREIGN.
bool trace_read(TraceInput *input, TraceSink *sink, GError **error);

bool perf_file_read(TraceInput *input, TraceSink *sink, GError **error);
bool trace_dat_read(TraceInput *input, TraceSink *sink, GError **error);
bool ftrace_text_read(TraceInput *input, TraceSink *sink, GError **error);

// Whether what follows the magic could be such a file's header.
bool perf_file_has_header(Bytes head);
bool trace_dat_has_header(Bytes head);

// Reads a folder that perf made, as for --threads. INPUT is that of its descriptor.
bool perf_folder_read(TraceInput *input, TraceSink *sink, GError **error);

// INPUT is the folder's main file, and PARTS are the TraceInputs of the others.
bool perf_parts_read(TraceInput *input, const GPtrArray *parts, TraceSink *sink, GError **error);

// The child of trace_dat_read(). It has the file as CHILD_EXTRA_FD, and answers on its input
// socket.
#define TRACE_DAT_CHILD_NAME "virtprof-dat"
int trace_dat_child_main(char **argv);
