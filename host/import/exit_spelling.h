// Gives an exit in a trace the name that it would have in a live recording.
#pragma once

#include "host/import/trace.h"

// The result is interned.
const char *exit_spelling_name(const TraceExit *exit);
