// The one unwinder of user stacks. It walks a copy of a stack by rules that the sandboxed child
// reads from the files' unwind tables, and asks for each address's rule once.
//
// It blocks as a symbolizer does, and belongs to one: see symbolizer_unwinder().
#pragma once

#include "symbols/file_identity.h"
#include "symbols/sandbox.h"
#include "symbols/user_state.h"

enum {
    MAX_UNWOUND_FRAMES = 512
};

// A stretch of a process's executable memory.
typedef struct {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    // Rules are kept by this, for all tenants, so make one up where a server could forge it. It is
    // all zero where there is no file to read, as for JIT code.
    FileIdentity identity;
    void *file;        // the caller's
    uint64_t file_key; // likewise; frames bring it back
} CodeMapping;

typedef struct {
    // False if the address is not code.
    bool (*find)(void *process, uint64_t address, CodeMapping *mapping);
    // A descriptor for reading, which the unwinder closes, or -1. It is needed only for new rules,
    // for which the file's tables are read, and the code within 16 bytes of these offsets.
    int (*open)(void *process, const CodeMapping *mapping, const uint64_t *offsets, size_t count);
    // The child could not read the file. Give it no identity from now on.
    void (*refuse)(void *process, const CodeMapping *mapping, const GError *error);
} CodeFinder;

typedef struct {
    uint64_t address; // as in a Chain: past the first, one more than an address in the function
    uint64_t sp;      // the frame owns the stack from here to its caller's; 0 if it is not known
    uint64_t file_key;
    uint64_t file_offset; // of that address in the function
} UnwoundFrame;

typedef struct {
    UnwoundFrame *frames; // innermost first, and at least one; the caller frees them with g_free()
    size_t depth;
    bool is_whole; // it reaches the thread's entry
} Unwound;

typedef struct {
    const UserState *state;
    void *process; // for the finder
    Unwound result;
} UnwindTask;

typedef struct Unwinder Unwinder;

Unwinder *unwinder_new(Sandbox *sandbox);
void unwinder_free(Unwinder *unwinder);

// Sets each task's result. The tasks may be of any processes, and one call with many is much
// cheaper than many calls.
void unwinder_run(Unwinder *unwinder, const CodeFinder *finder, UnwindTask *tasks, size_t count);
