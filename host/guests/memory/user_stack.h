// Unwinds the user stacks of a guest's samples, with the unwinder that the host's go through.
#pragma once

#include "host/guests/memory/mappings.h"
#include "symbols/unwinder.h"

// It serves any guests, for one thread. Its child starts on first use.
typedef struct UserUnwinder UserUnwinder;

UserUnwinder *user_unwinder_new(void);
void user_unwinder_free(UserUnwinder *unwinder);

// Where one boot of a guest has its programs' code.
typedef struct {
    GuestMappings *mappings;
    KernelReader *mappings_reader;
    KernelReader *pages_reader;
    uint64_t serial; // no other boot of any guest has it
    GQueue refused;  // the inodes of files that the unwinder could not read, oldest first
    GError *fault;   // set once those are so many that no other file is tried
} GuestCode;

// Gives an Unwound for each walk. The caller frees them, and their frames.
Unwound *user_unwinder_run(UserUnwinder *unwinder, GuestCode *code, const GuestWalk *const *walks,
                           size_t count);
