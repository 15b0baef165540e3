// What each of some addresses means in a guest, given the maps of all its processes. A sample does
// not say which process it hit, so an address has a meaning only if all who map it agree.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// Executable memory in one process.
typedef struct {
    pid_t pid;
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    bool is_file;
    const char *path; // as the maps show it; it may be empty, or as in "[vdso]"
    const char *key;  // equal, as a pointer, for the same file or the same process's own memory
} GuestMapping;

typedef struct GuestMeanings GuestMeanings;

// ADDRESSES must be in rising order, and outlive the result.
GuestMeanings *guest_meanings_new(const uint64_t *addresses, size_t count);
void guest_meanings_free(GuestMeanings *meanings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestMeanings, guest_meanings_free)

// Takes the text of proc/PID/maps, and changes it. It fails on a line that it cannot read, which
// might have hidden a second meaning, and on maps that overlap beyond reason.
bool guest_meanings_add(GuestMeanings *meanings, pid_t pid, char *maps);

// For the address at INDEX; NULL if it has no meaning, or two.
const GuestMapping *guest_meanings_find(const GuestMeanings *meanings, size_t index);
