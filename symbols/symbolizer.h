// Names the code in ELF files. Tenants control those files, so they are parsed in a child that has
// no privileges, can open nothing, and is ended when it takes too much time or memory.
//
// The calls block, and they open debug files in the tenant's root: keep them off the collecting
// thread. A symbolizer serves one thread at a time.
#pragma once

#include "symbols/interpreter.h"
#include "symbols/kallsyms.h"
#include "symbols/unwinder.h"

typedef struct Symbolizer Symbolizer;

// DEBUG_DIRS, which may be NULL, are host folders with debug files. The child starts on first use.
Symbolizer *symbolizer_new(char *const *debug_dirs);
void symbolizer_free(Symbolizer *symbolizer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Symbolizer, symbolizer_free)

typedef struct {
    int fd;               // open for reading; it stays the caller's
    const char *path;     // inside the root; for messages, and for finding the debug file
    const char *build_id; // in hexadecimal; if given, a file with any other is refused
    // Opens a path in the file's root, or gives -1. Debug files are sought there before the debug
    // folders. It may be NULL.
    int (*open)(const char *path, void *root);
    void *root;
} ElfFile;

typedef struct {
    char *build_id; // NULL if the file has none
    // A string vector for each offset: the function, demangled, and then those inlined into it,
    // outermost first. It is empty where the name is unknown.
    GPtrArray *functions;
    // How far each offset that has no name lies into its function, or 0 if that is not known.
    uint32_t *distances;
} ElfNames;

void elf_names_free(ElfNames *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfNames, elf_names_free)

// Names the code at each offset in the file. Offsets may repeat and come in any order. One call
// with many is much cheaper than many calls.
ElfNames *symbolizer_name(Symbolizer *symbolizer, const ElfFile *file, const uint64_t *offsets,
                          size_t count, GError **error);

// Whether it is an ELF file, with FILE's build id if that is given.
bool symbolizer_check(Symbolizer *symbolizer, const ElfFile *file);

// The symbols of a vmlinux, at the addresses it was linked for: see kallsyms_relocate().
Kallsyms *symbolizer_read_kernel(Symbolizer *symbolizer, const ElfFile *file, GError **error);

// Opens a file that has FILE's build id: at its path, or among the debug files. FILE's descriptor
// is not used. Without NEEDS_CODE the result has symbols, but may be only a debug file. It gives -1
// if there is none.
int symbolizer_find(Symbolizer *symbolizer, const ElfFile *file, bool needs_code);

// The interpreter in a file, for the caller to free. NULL, with no error, if it has none.
InterpreterFile *symbolizer_find_interpreter(Symbolizer *symbolizer, int fd, GError **error);

// The unwinder that shares this symbolizer's child.
Unwinder *symbolizer_unwinder(Symbolizer *symbolizer);
