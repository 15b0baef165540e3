// The events that a file has samples of. Samples of different events cannot be added up, so those
// of one make the profile, and each event's total for each tenant is a counter.
#pragma once

#include "host/import/note.h"
#include "host/import/trace.h"
#include "host/recording/writer.h"

typedef struct SampledEvents SampledEvents;

// WANTED names the event of the profile, with or without its modifiers. It may be NULL.
SampledEvents *sampled_events_new(Writer *writer, const char *wanted);
void sampled_events_free(SampledEvents *events);

// Unless one is wanted, chooses an event that measures time, if the trace begins with any.
void sampled_events_choose(SampledEvents *events, const TraceEvent *first, size_t count);

// Counts the sample, and returns whether it belongs in the profile.
bool sampled_events_add(SampledEvents *events, const TraceSample *sample, RowId tenant);

// Fails if there is no sample of the wanted event.
bool sampled_events_finish(SampledEvents *events, ImportNote *note, GError **error);
