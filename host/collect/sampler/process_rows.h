// The `process` rows of a recording: one for each process, name and tenant that a sample has met.
#pragma once

#include "host/collect/sampler/sample.h"

typedef struct ProcessRows ProcessRows;

ProcessRows *process_rows_new(Writer *writer);
void process_rows_free(ProcessRows *rows);

// The row of the sample's process: the guest's own if that is known, else the host's.
RowId process_rows_find(ProcessRows *rows, const Sample *sample);

// See process_users_write().
void process_rows_write_users(ProcessRows *rows, int64_t wait_us);
