// The samples that pass the filters, as named stacks. The `functions` view and every export are
// made from these, so their totals agree.
#pragma once

#include "host/analysis/analysis.h"

// One function. Within a Stacks, frames with the same names are the same object.
typedef struct {
    unsigned index;       // counts from 0, with no gaps
    const char *space;    // guest-user, guest-kernel, host-user or host-kernel
    const char *module;   // NULL where unknown
    const char *function; // with no name, "libc.so.6+0x9a1b0" or "[unknown]"
    bool is_inferred;
} NamedFrame;

typedef struct {
    const char *tenant;
    const char *tenant_key;
    const char *kind;
    const char *process;             // "[unknown]" where it has no name
    const NamedFrame *const *frames; // outermost first, with inlined functions; valid in the call
    unsigned depth;                  // at least 1
    int64_t count;
} NamedStack;

typedef struct Stacks Stacks;

// Owns every string and frame that it hands out. Equal strings are the same pointer.
Stacks *stacks_new(Analysis *analysis, GError **error);
// The same for where guests stood in the samples that --exit keeps, which are the host's. There are
// none without that filter.
Stacks *stacks_new_of_exits(Analysis *analysis, GError **error);

void stacks_free(Stacks *stacks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stacks, stacks_free)

// Visits the stacks, one tenant's after another's. Stacks that differ only in their addresses, or
// in which of two namesakes was the process, come separately.
typedef void StackFunc(const NamedStack *stack, void *data);
void stacks_foreach(Stacks *stacks, StackFunc *visit, void *data);
