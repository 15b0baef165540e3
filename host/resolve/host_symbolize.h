// Adds the names of host and container programs to a finished recording, from files that were not
// at hand when it was made. A file is used only if it has the recorded build id.
#pragma once

#include "host/recording/recording.h"

// A program is sought at its recorded path, and in DEBUG_DIRS by build id and by name. It gives the
// number of frames that have gained a function, or -1. The caller saves the recording, or not.
int64_t host_symbolize(Recording *recording, char *const *debug_dirs, GError **error);
