// The files that hold one tenant's code. A file is taken hold of at its first sample, while its
// process most likely lives, and let go once no new sample has needed it for a while.
#pragma once

#include "host/resolve/jobs.h"
#include "mapping/root.h"
#include "symbols/jit_map.h"

enum {
    CODE_FILE_IDLE_SECONDS = 15
};

typedef enum {
    CODE_IN_ELF,
    CODE_IN_VDSO,
    CODE_FROM_JIT, // the file is the process's JIT map
} CodeKind;

typedef struct {
    CodeKind kind;
    Backing *backing;
    AddressSpace *space; // for CODE_FROM_JIT
    char *jit_path;
    JitMap *jit_map;
    int hold;                 // -1 while there is none
    int64_t size, written_ns; // of the file when it was first held, or 0
    bool is_refused;          // it broke a limit, and is not read again
    int64_t used_us;
    GPtrArray *frames; // the FrameJobs that wait for it
    RowId module;      // 0 until it has a row
    int64_t epoch;

    // For unwinding. These are zero until the file has been opened.
    FileIdentity identity; // and again once its tables have been refused
    uint64_t key;          // stands for its contents and its path
    int64_t retry_us;
    InterpreterFile *interpreter; // if it has one
} CodeFile;

typedef struct CodeFiles CodeFiles;

CodeFiles *code_files_new(Naming *naming);
void code_files_free(CodeFiles *files);

// The file behind a region of the space, with a hold on it if descriptors can be spared.
CodeFile *code_files_get(CodeFiles *files, AddressSpace *space, const Region *region);

// Opens the file for reading, or gives -1 if it is out of reach or has been written to. SPACE and
// REGION are any that map it.
int code_files_open(CodeFiles *files, CodeFile *file, const AddressSpace *space,
                    const Region *region);

// Offline: the build id that the trace has for the file, or NULL; and the same file here, or -1.
const char *code_files_traced_build_id(const CodeFiles *files, const CodeFile *file);
int code_files_open_traced(const CodeFiles *files, const CodeFile *file, Symbolizer *symbolizer);

// The root that the tenant's processes had last. It may be NULL.
Root *code_files_last_root(const CodeFiles *files);

// All the files. The array stays the owner's.
const GPtrArray *code_files_list(const CodeFiles *files);

// Lets go of the idle files for which no frame waits.
void code_files_end_batch(CodeFiles *files);
