// Works out how much of its host a trace covers, and from when.
//
// CPU time and wait can be had only from every switch of every CPU. A file may say that it holds
// fewer, but text seldom does, so the first events are searched for signs of those that are
// missing.
#pragma once

#include "host/import/note.h"
#include "host/import/trace.h"

typedef struct Coverage Coverage;

Coverage *coverage_new(void);
void coverage_free(Coverage *coverage);

// What the reader knows.
void coverage_expect(Coverage *coverage, TraceKind kind);
void coverage_narrow(Coverage *coverage, TraceScope scope);

typedef enum {
    COVERAGE_GOES_ON,
    COVERAGE_LOST_START, // the event tells that the oldest of a CPU's events were overwritten
    COVERAGE_BEGINS,     // it is the first that is left of them: all before it may lack that CPU
} CoverageStep;

// Takes each event as it is read.
CoverageStep coverage_follow(Coverage *coverage, const TraceEvent *event);

// Whether a CPU began late only because nothing happened on it: its buffer never filled. This is
// known once all events have been read.
bool coverage_was_quiet(const Coverage *coverage, int32_t cpu);

// Whether the trace has all switches, to judge by the events with which it begins.
bool coverage_judge(Coverage *coverage, const TraceEvent *events, size_t count);

void coverage_explain(const Coverage *coverage, ImportNote *note);
