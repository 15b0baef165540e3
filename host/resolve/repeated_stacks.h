// A thread enters the kernel from the same few places again and again, as a vCPU's and an event
// loop's do. This knows such a stack by its registers and return addresses, so that it needs no
// unwinding, and its tenant's files need not be opened again. It has a fixed number of places.
#pragma once

#include "host/recording/rows.h"
#include "symbols/unwinder.h"

typedef struct RepeatedStacks RepeatedStacks;

RepeatedStacks *repeated_stacks_new(void);
void repeated_stacks_free(RepeatedStacks *stacks);
void repeated_stacks_clear(RepeatedStacks *stacks);

// LAYOUT stands for a process and all that it has mapped. A stack that cannot be known again, such
// as one with a signal's frame, is passed over.
void repeated_stacks_add(RepeatedStacks *stacks, uint64_t layout, const UserState *state,
                         const Unwound *unwound, RowId id);

// 0 if it is none of those.
RowId repeated_stacks_find(const RepeatedStacks *stacks, uint64_t layout, const UserState *state);
