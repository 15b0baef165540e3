// Names the frames in one tenant's processes, and unwinds their stacks. A tenant's names come only
// from the files that it mapped, from its own root, and from the operator's debug folders.
#pragma once

#include "host/resolve/jobs.h"

typedef struct UserSymbols UserSymbols;

UserSymbols *user_symbols_new(Naming *naming, RowId tenant);
void user_symbols_free(UserSymbols *names);

// Returns whether any frame is left for a later batch.
bool user_symbols_run(UserSymbols *names, const Batch *batch);
