// The `process` rows of a recording: one for each process, name and tenant that a sample has met.
#pragma once

#include "host/collect/sampler/sample.h"

typedef struct Processes Processes;

Processes *processes_new(Writer *writer);
void processes_free(Processes *processes);

// The row of the sample's process: the guest's own if that is known, else the host's.
RowId processes_find(Processes *processes, const Sample *sample);

// A user's name is in a tenant's own files, which may never answer, so other threads read it. This
// writes the names that have come, and waits up to WAIT_US for the rest.
void processes_write_users(Processes *processes, int64_t wait_us);
