// Turns the samples of a trace into rows, with the stacks and processes that they need.
#pragma once

#include "host/import/provenance.h"
#include "host/import/sampled_events.h"
#include "host/import/trace_threads.h"

typedef struct Profile Profile;

// These stay the caller's.
typedef struct {
    Writer *writer;
    TraceThreads *threads;
    GuestNames *guests;
    SampledEvents *events;
    const Provenance *provenance;
    char *const *debug_dirs;
} ProfileSources;

Profile *profile_new(const ProfileSources *sources);
void profile_free(Profile *profile);

// Takes samples, and what the file says of processes and their code. It ignores other events.
// Returns the row that a sample became; any other has a count of 0.
SampleRow profile_add(Profile *profile, const TraceEvent *event, KnownThread *current);

// Names the host's frames, and notes the files that it lacked for that.
void profile_finish(Profile *profile, ImportNote *note);
