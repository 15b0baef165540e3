// Where the kallsyms tables lie in a guest kernel's image.
#pragma once

#include "host/guests/memory/vmcoreinfo.h"

typedef struct {
    uint64_t offsets;
    uint64_t base; // 0 in kernels that have none
    uint64_t count;
    uint64_t names;
    uint64_t tokens;
    uint64_t token_index;
} TablePlaces;

// From Linux 6.0 the text says so. In an older kernel they are searched for, by their shape; only
// decoding them shows whether that was right.
bool table_places_find(const GuestMemory *memory, const Vmcoreinfo *info, TablePlaces *places);
