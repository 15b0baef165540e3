// Parses one line of a trace in text, as tracefs, `trace-cmd report` or `perf script` prints it.
#pragma once

#include "host/import/trace.h"

typedef enum {
    FTRACE_LINE_EVENT,
    FTRACE_LINE_SAMPLE,        // perf's, whose stack may follow
    FTRACE_LINE_TEXT,          // a heading, a comment, or anything else that is no event
    FTRACE_LINE_DAMAGED,       // an event that we know, but cut short or garbled
    FTRACE_LINE_COUNTER_CLOCK, // an event whose time is not in seconds
} FtraceLine;

// A line that reports lost events has no time, and leaves the event's at 0. Where a sample's line
// says where it was taken, that is its one frame, and is kept in PLACE. Its texts go in NAMES.
FtraceLine ftrace_line_parse(GStringChunk *names, const char *line, TraceEvent *event,
                             TraceFrame *place);
