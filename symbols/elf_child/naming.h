// Puts together what symbol tables, PLT stubs and DWARF say about a file's code.
#pragma once

#include "symbols/elf_child/image.h"

typedef struct {
    Image *program;
    Image *debug;  // the program itself, if it has no debug file
    Image *shared; // may be NULL
    bool reads_dwarf;
} NameSources;

// The answer to REQUEST_NAME.
GVariant *naming_answer(const NameSources *sources, const uint64_t *offsets, size_t count);
