// The readers, one for each kind of trace. Their messages leave out the name of the file.
#pragma once

#include "host/collect/import/input.h"
#include "symbols/text_file.h"

// Tells the kind of the input by its contents, and reads it. Anything but a trace is refused with
// IMPORT_ERROR_FOREIGN.
bool trace_read(TraceInput *input, TraceSink *sink, GError **error);

bool perf_file_read(TraceInput *input, TraceSink *sink, GError **error);
bool trace_dat_read(TraceInput *input, TraceSink *sink, GError **error);

// TEXT reads from INPUT's descriptor.
bool ftrace_text_read(TraceInput *input, TextFile *text, TraceSink *sink, GError **error);
