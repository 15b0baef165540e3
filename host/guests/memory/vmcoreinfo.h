// The page of text in which Linux describes itself for crash dumps. It leads to the kernel's page
// tables and to its image.
#pragma once

#include "host/guests/memory/memory.h"

#define VMCOREINFO_PREFIX "OSRELEASE="

typedef struct {
    char text[GUEST_PAGE_BYTES + 1];
    uint64_t physical;
    uint64_t phys_base;
    GuestLayout layout; // only its boot, root and levels
} Vmcoreinfo;

// Fails unless the page tables that the text names put the kernel where the text says it is.
bool vmcoreinfo_read(const GuestMemory *memory, uint64_t physical, Vmcoreinfo *info);

// The address that the text gives for a symbol, or 0.
uint64_t vmcoreinfo_symbol(const Vmcoreinfo *info, const char *name);

// For an address in the kernel's image, which is contiguous and so needs no page tables; else 0.
uint64_t vmcoreinfo_physical(const Vmcoreinfo *info, uint64_t address);

// NULL if SIZE is 0 or above LIMIT, or if it cannot be read. A NUL follows the bytes.
void *vmcoreinfo_read_image(const GuestMemory *memory, const Vmcoreinfo *info, uint64_t address,
                            uint64_t size, uint64_t limit);
