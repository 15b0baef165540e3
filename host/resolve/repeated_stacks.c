#include "host/resolve/repeated_stacks.h"

#include <string.h>

enum {
    PLACE_BITS = 13,
    MAX_CALLERS = 32,
};

typedef struct {
    uint64_t layout;
    uint64_t ip, sp, bp;
} Key;

typedef struct {
    uint64_t offset; // in the copy
    uint64_t address;
} Return;

typedef struct {
    Key key;
    RowId id;
    size_t count;
    Return returns[];
} Known;

struct RepeatedStacks {
    Known *places[1 << PLACE_BITS];
};

RepeatedStacks *repeated_stacks_new(void)
{
    return g_new0(RepeatedStacks, 1);
}

void repeated_stacks_clear(RepeatedStacks *stacks)
{
    for (size_t i = 0; i < G_N_ELEMENTS(stacks->places); i++)
        g_clear_pointer(&stacks->places[i], g_free);
}

void repeated_stacks_free(RepeatedStacks *stacks)
{
    repeated_stacks_clear(stacks);
    g_free(stacks);
}

static Key make_key(uint64_t layout, const UserState *state)
{
    const uint64_t *registers = state->registers;
    return (Key){ layout, registers[USER_IP], registers[USER_SP], registers[USER_BP] };
}

static size_t place_of(Key key)
{
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    return ((key.layout * golden + key.ip) * golden + key.sp) * golden >> (64 - PLACE_BITS);
}

static bool has_returns(const UserState *state, const Known *known)
{
    for (const Return *each = known->returns; each < known->returns + known->count; each++) {
        if (each->offset >= state->stack_size ||
            state->stack_size - each->offset < sizeof each->address ||
            memcmp((const char *)state->stack + each->offset, &each->address,
                   sizeof each->address) != 0)
            return false;
    }
    return true;
}

void repeated_stacks_add(RepeatedStacks *stacks, uint64_t layout, const UserState *state,
                         const Unwound *unwound, RowId id)
{
    size_t count = unwound->depth - 1;
    if (!unwound->is_whole || count > MAX_CALLERS)
        return;
    g_autofree Known *known = g_malloc(sizeof *known + count * sizeof(Return));
    *known = (Known){ make_key(layout, state), id, count };
    for (size_t i = 0; i < count; i++) {
        const UnwoundFrame *caller = &unwound->frames[i + 1];
        known->returns[i] =
            (Return){ caller->sp - sizeof(uint64_t) - known->key.sp, caller->address };
    }
    if (!has_returns(state, known))
        return;
    Known **place = &stacks->places[place_of(known->key)];
    g_free(*place);
    *place = g_steal_pointer(&known);
}

RowId repeated_stacks_find(const RepeatedStacks *stacks, uint64_t layout, const UserState *state)
{
    Key key = make_key(layout, state);
    const Known *known = stacks->places[place_of(key)];
    bool is_same = known && memcmp(&known->key, &key, sizeof key) == 0 && has_returns(state, known);
    return is_same ? known->id : 0;
}
