#pragma once

#include <glib.h>
#include <stdbool.h>

// Gives up every privilege, limits memory, and leaves only the system calls that work on memory and
// on descriptors already held. The process will die with its parent.
bool confine_process(GError **error);

// The process dies of SIGPROF once it has used this much more CPU time.
void confine_cpu_time(int seconds);
