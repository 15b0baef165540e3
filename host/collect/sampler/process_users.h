// Fills in the user of `process` rows. The name is in a tenant's own etc/passwd, which may never
// answer, so it is read on other threads.
#pragma once

#include "host/collect/sampler/sample.h"

typedef struct ProcessUsers ProcessUsers;

ProcessUsers *process_users_new(Writer *writer);
void process_users_free(ProcessUsers *users);

// PROCESS is the new row of the sample's process.
void process_users_add(ProcessUsers *users, RowId process, const Sample *sample);

// Writes the names that have come, and waits up to WAIT_US for the rest.
void process_users_write(ProcessUsers *users, int64_t wait_us);

// Has the names read afresh from now on.
void process_users_forget(ProcessUsers *users);
