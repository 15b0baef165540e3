// Finds the file behind an address of a guest's process, in the guest kernel's own mappings.
#pragma once

#include "host/guests/memory/kernel_reader.h"
#include "host/guests/memory/stamp.h"

typedef struct {
    // From the guest's root, or else from the process's own. A file that neither leads to, such as
    // one that was deleted, has only its name. It may be GUEST_ANON, GUEST_VDSO, or NULL if
    // unknown.
    char *path; // a GRefString
    uint64_t file_offset;
    GuestStamp stamp;
    bool is_in_own_root;
} GuestPlace;

void guest_place_clear(GuestPlace *place);

// A stretch of executable memory.
typedef struct {
    uint64_t start;
    uint64_t end;
    uint64_t inode;        // the address of its file's, or 0
    uint64_t cached_pages; // how many of that file's the guest has in memory
    GuestPlace place;      // of its start
} GuestRegion;

// Remembers the mappings that it has read. It belongs to one thread.
typedef struct GuestMappings GuestMappings;

GuestMappings *guest_mappings_new(void);
void guest_mappings_free(GuestMappings *mappings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestMappings, guest_mappings_free)

// Forgets what it has read, since mappings change.
void guest_mappings_renew(GuestMappings *mappings);

// It fails if the address is not code, the process has gone since the walk, or the reader has no
// steps left. An ordinary mapping takes about ten. The path lasts until the next renewal.
bool guest_mappings_find(GuestMappings *mappings, KernelReader *reader, const GuestWalk *walk,
                         uint64_t address, GuestRegion *region);
