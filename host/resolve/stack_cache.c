#include "host/resolve/stack_cache.h"

#include <glib.h>
#include <string.h>

enum {
    SET_BITS = 14,
    WAYS = 8,
};

typedef struct {
    RowId caller;
    RowId frame;
    RowId id;
} Stack;

struct StackCache {
    Stack sets[1 << SET_BITS][WAYS]; // in each, the last used comes first
};

StackCache *stack_cache_new(void)
{
    return g_new0(StackCache, 1);
}

void stack_cache_free(StackCache *cache)
{
    g_free(cache);
}

void stack_cache_clear(StackCache *cache)
{
    memset(cache, 0, sizeof *cache);
}

static Stack *find_set(StackCache *cache, RowId caller, RowId frame)
{
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = (uint64_t)caller * golden;
    hash = (hash + (hash >> 29) + (uint64_t)frame) * golden;
    return cache->sets[hash >> (64 - SET_BITS)];
}

RowId *stack_cache_find(StackCache *cache, RowId caller, RowId frame)
{
    Stack *set = find_set(cache, caller, frame);
    if (set->caller == caller && set->frame == frame)
        return &set->id;
    Stack stack = { caller, frame };
    int way = 0;
    while (way < WAYS && set[way].id && (set[way].caller != caller || set[way].frame != frame))
        way++;
    if (way < WAYS)
        stack.id = set[way].id;
    memmove(set + 1, set, MIN(way, WAYS - 1) * sizeof *set);
    set[0] = stack;
    return &set[0].id;
}
