// A guest's own names for its devices: the ranges of ports and of MMIO addresses that its drivers
// have claimed. All of it is the guest's word, and may be hostile.
#pragma once

#include "host/ledger/access.h"
#include "host/recording/writer.h"

enum {
    RESOURCE_NAME_BYTES = 32,
    MAX_RESOURCES = 256, // of one guest
};

typedef struct {
    AccessKind access;
    uint64_t first;
    uint64_t last;
    char name[RESOURCE_NAME_BYTES];
} GuestResource;

// Of GuestResource.
GArray *guest_resources_new(void);

// Adds a range, unless the array is full, or the name is that of memory, a bus or a mere slot.
void guest_resources_add(GArray *resources, AccessKind access, uint64_t first, uint64_t last,
                         const char *name);

// Adds those of a /proc/ioports or a /proc/iomem. TEXT may be NULL.
void guest_resources_parse(GArray *resources, AccessKind access, const char *text);

// The rows that one guest has in `guest_resource`. A range that it gives again keeps its row.
typedef struct ResourceRows ResourceRows;

ResourceRows *resource_rows_new(Writer *writer, RowId tenant);
void resource_rows_free(ResourceRows *rows);
void resource_rows_put(ResourceRows *rows, const GArray *resources);
