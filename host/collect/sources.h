// The live sources, each defined in the file or folder of its name.
#pragma once

#include "host/collect/source.h"

// In the order in which they open, ending with NULL.
extern const Source *const all_sources[];
