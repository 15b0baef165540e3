// Parses one line of a trace in text, as tracefs, `trace-cmd report` or `perf script` prints it.
#pragma once

#include "host/collect/import/trace.h"

typedef enum {
    FTRACE_LINE_EVENT,
    FTRACE_LINE_TEXT,          // a heading, a comment, or anything else that is no event
    FTRACE_LINE_DAMAGED,       // an event that we know, but cut short or garbled
    FTRACE_LINE_COUNTER_CLOCK, // an event whose time is not in seconds
} FtraceLine;

// A line that reports lost events has no time, and leaves the event's at 0.
FtraceLine ftrace_line_parse(const char *line, TraceEvent *event);
