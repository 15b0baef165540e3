// The live sources, each defined in the file or folder of its name.
#pragma once

#include "host/collect/source.h"

// All of them, in the order in which they open. The list ends with NULL; free it with g_free().
const Source **sources_list(void);

// Puts each source after those that it depends on, and otherwise keeps their order.
void sources_sort(const Source **sources);
