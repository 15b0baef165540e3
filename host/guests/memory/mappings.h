// Finds the file behind each frame of a guest's process, in the guest kernel's own mappings.
#pragma once

#include "host/guests/memory/kernel.h"
#include "host/guests/memory/stamp.h"

typedef struct {
    // From the guest's root. A file that cannot be reached from there (it was deleted, or is a
    // container's) has only its name, and memory without a file is "[anon]". NULL if unknown.
    char *path; // a GRefString
    uint64_t file_offset;
    GuestStamp stamp;
} GuestPlace;

// Remembers the mappings that it has read. It belongs to one thread.
typedef struct GuestMappings GuestMappings;

GuestMappings *guest_mappings_new(void);
void guest_mappings_free(GuestMappings *mappings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestMappings, guest_mappings_free)

// Forgets what it has read, since mappings change, and allows as much reading again.
void guest_mappings_renew(GuestMappings *mappings);

// Fills a place for each frame of WALK. They stay empty if the process has gone since, or if the
// reading that one renewal allows is used up.
void guest_mappings_find(GuestMappings *mappings, const GuestMemory *memory,
                         const GuestKernel *kernel, const GuestWalk *walk, GuestPlace *places);

void guest_places_clear(GuestPlace *places, size_t count);
