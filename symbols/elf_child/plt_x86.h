// The stubs through which x86-64 programs call shared libraries have no symbols of their own.
#pragma once

#include "symbols/elf_child/image.h"

typedef struct {
    const char *name;  // of the function that the stub jumps to; the file owns it
    uint64_t resolver; // or else the address of the ifunc that chooses one
} PltTarget;

// Fails if ADDRESS is in no stub.
bool plt_find_target(const Image *image, uint64_t address, PltTarget *target);
