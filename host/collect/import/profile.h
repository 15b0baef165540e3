// Turns the samples of a perf.data file into rows, with the stacks and processes that they need.
#pragma once

#include "host/collect/import/roster.h"

typedef struct Profile Profile;

Profile *profile_new(Writer *writer, Roster *roster, GuestNames *guests, char *const *debug_dirs);
void profile_free(Profile *profile);

// Takes samples, and what the file says of processes and their code. It ignores other events.
void profile_add(Profile *profile, const TraceEvent *event, RosterThread *current);

// Names the host's frames.
void profile_finish(Profile *profile);
