// The `process` rows of a recording: one for each process, name and tenant that a sample has met.
#pragma once

#include "host/collect/sampler/sample.h"

typedef struct ProcessRows ProcessRows;

ProcessRows *process_rows_new(Writer *writer);
void process_rows_free(ProcessRows *rows);

// The row of the sample's process: the guest's own if that is known, else the host's.
RowId process_rows_find(ProcessRows *rows, const Sample *sample);

// A user's name is in a tenant's own files, which may never answer, so other threads read it. This
// writes the names that have come, and waits up to WAIT_US for the rest.
void process_rows_write_users(ProcessRows *rows, int64_t wait_us);
