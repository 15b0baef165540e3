// Writes the Trace Event Format's JSON, in which readers call a group of tracks a process, and a
// track a thread.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct TraceEvents TraceEvents;
typedef struct Track Track;

TraceEvents *trace_events_begin(FILE *out);
void trace_events_end(TraceEvents *events);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TraceEvents, trace_events_end)

// Finds a track by its group's key and its number, or else adds it. The events own the result.
Track *trace_events_track(TraceEvents *events, const char *key, const char *group, int64_t number,
                          const char *name);

typedef struct {
    const char *name;
    const char *category; // a plain word
    int64_t start_ns;
    int64_t duration_ns;
    const GString *details;
    bool may_continue; // it joins the track's last slice, if they adjoin and are alike
} TrackSlice;

// A track's slices must not overlap.
void track_add(Track *track, const TrackSlice *slice);

// These leave out a detail that is NULL or negative.
void details_add_text(GString *details, const char *name, const char *text);
void details_add_number(GString *details, const char *name, int64_t number);
