// The ids of the stacks that were used last, in a fixed amount of memory. A host never runs out of
// new stacks, and one that is forgotten costs only a row that repeats another. It serves for
// any other rows that have two numbers for a key.
#pragma once

#include "host/recording/rows.h"

typedef struct StackCache StackCache;

StackCache *stack_cache_new(void);
void stack_cache_free(StackCache *cache);
void stack_cache_clear(StackCache *cache);

// Where the stack's id is kept, until the next call. If it holds 0, the caller fills it in.
RowId *stack_cache_find(StackCache *cache, RowId caller, RowId frame);
