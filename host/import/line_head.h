// Reads the head of a line in a trace, which says who made the event, on which CPU and when:
//
//     qemu-583     [001] d..2.  2006.939262:       tracefs and trace-cmd
//     qemu-583       1d..2.  2006.939262:          trace-cmd report -l
//     qemu-583       1d..2.  939262us+:            tracefs's latency format
//     qemu   575/583 [001]  2006.939262:           perf script, where the CPU may be absent
#pragma once

#include "host/import/trace.h"

typedef enum {
    LINE_HEAD_NONE,
    LINE_HEAD_COUNTER_CLOCK, // its time is not in seconds
    LINE_HEAD_FTRACE,
    LINE_HEAD_PERF,
} LineHeadKind;

typedef struct {
    LineHeadKind kind;
    bool is_guest;    // by perf's `misc` field
    const char *rest; // just after the colon
} LineHead;

// Sets the event's thread, CPU and time, and clears the rest.
LineHead line_head_parse(const char *line, TraceEvent *event);
