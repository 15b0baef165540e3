// Names the frames in one tenant's processes, and unwinds their stacks. A tenant's names come only
// from the files that it mapped, from its own root, and from the operator's debug folders.
#pragma once

#include "host/resolve/jobs.h"

typedef struct UserNames UserNames;

UserNames *user_names_new(Naming *naming, RowId tenant);
void user_names_free(UserNames *names);

// Returns whether any frame is left for a later round.
bool user_names_run(UserNames *names, const Round *round);
