// The samples that pass the filters, as named stacks. The `functions` view and every export are
// made from these, so their totals agree.
//
// The samples of idle CPUs are left out, unless the filters ask for them or have a victim. But the
// interrupts that those CPUs served are work, so they stay, under the process "[interrupts]".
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
    const char *container;           // one inside a guest, or NULL
    const char *process;             // "[unknown]" where it has no name
    const NamedFrame *const *frames; // outermost first, with inlined functions; valid in the call
    unsigned depth;                  // at least 1
    int64_t count;
} NamedStack;

typedef struct Stacks Stacks;

// Owns every string and frame that it hands out. Equal strings are the same pointer. The analysis
// must outlive it.
Stacks *stacks_new(Analysis *analysis, GError **error);
// The same for where guests stood in the samples that --exit keeps, which are the host's. There are
// none without that filter.
Stacks *stacks_new_of_exits(Analysis *analysis, GError **error);
// One with no samples, for stacks_name().
Stacks *stacks_new_empty(Analysis *analysis, GError **error);

void stacks_free(Stacks *stacks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stacks, stacks_free)

// Visits the stacks, one tenant's after another's. Stacks that differ only in their addresses, or
// in which of two namesakes was the process, come separately.
typedef void StackFunc(const NamedStack *stack, void *data);
void stacks_foreach(Stacks *stacks, StackFunc *visit, void *data);

// The columns of a row of `shown_sample`.
typedef struct {
    RowId tenant;
    RowId process;
    RowId stack;
    const char *space;
    bool keeps_idle; // whatever the filters say, as for a victim's samples
} SampleKey;

// Names one sample, whose frames last until the next call. An idle one that is left out gets a
// depth of 0.
bool stacks_name(Stacks *stacks, const SampleKey *key, NamedStack *named, GError **error);

// Adds to TABLE the warnings about what the stacks lack.
bool stacks_warn(Analysis *analysis, Table *table, GError **error);
