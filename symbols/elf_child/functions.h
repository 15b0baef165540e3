// Puts together what Go's table, symbol tables, PLT stubs, DWARF and unwind entries say about a
// file's code.
#pragma once

#include "symbols/elf_child/image.h"

typedef struct {
    Image *program;
    Image *debug;  // the program itself, if it has no debug file
    Image *shared; // may be NULL
    bool reads_dwarf;
} NameSources;

// The reply to REQUEST_NAME.
GBytes *functions_reply(const NameSources *sources, const uint64_t *offsets, size_t count);
