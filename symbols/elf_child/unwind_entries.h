// Finds where functions begin, named or not, by their entries in .eh_frame. Static programs have no
// index of those, so like a symbol table theirs are read through once for a batch of addresses.
#pragma once

#include "symbols/elf_child/image.h"

// Sets the start of each address that an entry covers. ADDRESSES rise.
void unwind_entries_match(const Image *image, const uint64_t *addresses, uint64_t *starts,
                          size_t count);
