// Copies what unwinding takes of guests' ELF files out of their page caches. That needs no login,
// costs the guest nothing, and is the very file that runs, in a container too.
#pragma once

#include "host/guests/memory/mappings.h"
#include "symbols/file_identity.h"

// Keeps the latest copies, of any guests. It belongs to one thread.
typedef struct UnwindFiles UnwindFiles;

UnwindFiles *unwind_files_new(void);
void unwind_files_free(UnwindFiles *files);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(UnwindFiles, unwind_files_free)

// A descriptor of a file in memory, with the tables of the region's file and its code around each
// of the offsets; or -1. The rest are holes, as is whatever the guest has not read from its disk.
// Each page that is new for this IDENTITY takes a step. The next call may empty the file.
int unwind_files_open(UnwindFiles *files, KernelReader *reader, const FileIdentity *identity,
                      const GuestRegion *region, const uint64_t *offsets, size_t count);
