// Finds the separate debug file of a program, where distributions and debuggers put them.
#pragma once

#include "symbols/reply.h"
#include "symbols/sandbox.h"

// Whether a file whose build id is OWN, which may be NULL, is the one that is WANTED. perf keeps 20
// bytes of an id: it cuts a longer one, and before 5.10 it padded a shorter one with zeros.
bool build_id_matches(const char *wanted, const char *own);

bool elf_facts_read(ElfFacts *facts, Sandbox *sandbox, int fd, bool wants_crc, GError **error);

// The descriptors are -1 where there is no such file.
typedef struct {
    int debug_fd;
    int shared_fd;
    bool has_dwarf; // in the debug file or in the program
} DebugFiles;

// Looks in the file's own root, then in the host's FOLDERS, and then asks any debuginfod server.
// Only a file with the right build id, or failing that the right CRC, is taken.
DebugFiles debug_files_find(Sandbox *sandbox, const ElfFile *file, const ElfFacts *facts,
                            char *const *folders);
void debug_files_clear(DebugFiles *files);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DebugFiles, debug_files_clear)

// Opens any file with the build id of FILE, whose own descriptor is not used, or gives -1.
int debug_file_open_twin(Sandbox *sandbox, const ElfFile *file, char *const *folders,
                         bool needs_code);
