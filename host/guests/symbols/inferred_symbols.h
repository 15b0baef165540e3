// Which mapping each of some addresses lies in, inside a guest, given the maps of all its
// processes. A sample does not say which process it hit, so an address gets a mapping only if all
// who map it agree.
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

typedef struct InferredSymbols InferredSymbols;

// ADDRESSES must be in rising order, and outlive the result.
InferredSymbols *inferred_symbols_new(const uint64_t *addresses, size_t count);
void inferred_symbols_free(InferredSymbols *inferred);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(InferredSymbols, inferred_symbols_free)

// Takes the text of proc/PID/maps, and changes it. It fails on a line that it cannot read, which
// might have hidden a second mapping, and on maps that overlap beyond reason.
bool inferred_symbols_add(InferredSymbols *inferred, pid_t pid, char *maps);

// For the address at INDEX; NULL if nothing maps it, or two disagree.
const GuestMapping *inferred_symbols_find(const InferredSymbols *inferred, size_t index);
