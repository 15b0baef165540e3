// Reads the parts of a sample as `perf script` prints it. The place of the sample follows its
// event, or else its stack does, with a frame on each line:
//
//     worker   701 [001]  1000.010000:   10101010 cpu-clock:
//               401136 hot_loop+0x10 (/opt/app)
//               401170 main+0x9 (/opt/app)
//
// The texts of events and frames are interned in NAMES.
#pragma once

#include "host/import/trace.h"

// Reads the period and the event, either of which may be absent, from just after the time. It fails
// for a tracepoint, and leaves *AT at its name.
bool script_sample_take_event(GStringChunk *names, const char **at, TraceSample *sample);

// Finds the sample's own place in the rest of that line.
bool script_sample_find_place(GStringChunk *names, const char *rest, TraceFrame *frame);

// An address, which a function and its file may follow.
bool script_sample_parse_frame(GStringChunk *names, const char *at, TraceFrame *frame);
