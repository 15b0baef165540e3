#include "symbols/stack_walk.h"

#include <string.h>

enum {
    FRAMES_AT_ONCE = 30, // the most that the allocator has a quick way for
    PREFETCHED_BYTES = 2048,
    CACHE_LINE_BYTES = 64,
};

void stack_walk_begin(StackWalk *walk, const UserState *state)
{
    *walk = (StackWalk){ state, .unknown = state->unknown, .is_interrupted = true };
    memcpy(walk->registers, state->registers, sizeof walk->registers);
    // The copy has long left the cache, and each step would have to wait for its word.
    for (size_t at = 0; at < MIN(state->stack_size, PREFETCHED_BYTES); at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)state->stack + at, 0, 2);
}

uint64_t stack_walk_address(const StackWalk *walk)
{
    return walk->registers[USER_IP] - !walk->is_interrupted;
}

bool stack_walk_read(const StackWalk *walk, uint64_t address, uint64_t *word)
{
    const UserState *state = walk->state;
    uint64_t offset = address - state->registers[USER_SP];
    if (offset >= state->stack_size ||
        state->stack_size - offset < (size_t)stack_walk_word_bytes(walk))
        return false;
    *word = 0;
    if (state->is_32_bit)
        memcpy(word, (const char *)state->stack + offset, sizeof(uint32_t));
    else
        memcpy(word, (const char *)state->stack + offset, sizeof(uint64_t));
    return true;
}

static bool knows(const StackWalk *walk, unsigned number)
{
    return number < USER_REGISTERS && !(walk->unknown >> number & 1);
}

static bool find_value(const StackWalk *walk, RuleValue rule, uint64_t cfa, uint64_t *value)
{
    if (rule.base != BASE_CFA && !knows(walk, rule.base))
        return false;
    *value = (rule.base == BASE_CFA ? cfa : walk->registers[rule.base]) + (uint64_t)rule.offset;
    if (rule.is_loaded && !stack_walk_read(walk, *value, value))
        return false;
    *value += (uint64_t)rule.addend;
    return true;
}

// In an epilogue, the tables still place a popped register below the stack pointer.
static bool find_saved(const StackWalk *walk, RuleValue rule, uint64_t cfa, uint8_t number,
                       uint64_t *value)
{
    bool is_popped = rule.is_loaded && rule.base == BASE_CFA &&
                     cfa + (uint64_t)rule.offset < walk->registers[USER_SP];
    return find_value(walk, is_popped ? (RuleValue){ .base = number } : rule, cfa, value);
}

static bool follow_rule(StackWalk *walk, const UnwindRule *rule)
{
    uint64_t cfa, ip, bp = 0, bx = 0;
    if (!knows(walk, USER_SP) || !find_value(walk, rule->cfa, 0, &cfa) ||
        !find_value(walk, rule->ip, cfa, &ip))
        return false;
    // Only a signal leads down or to another stack. vfork() has its return address in a register.
    if (rule->kind != RULE_SIGNAL && cfa < walk->registers[USER_SP] + !walk->is_interrupted)
        return false;
    bool has_bp = find_saved(walk, rule->bp, cfa, USER_BP, &bp);
    bool has_bx = find_saved(walk, rule->bx, cfa, USER_BX, &bx);
    walk->unknown = ~(1U << USER_IP | 1U << USER_SP | has_bp << USER_BP | has_bx << USER_BX);
    walk->registers[USER_IP] = ip;
    walk->registers[USER_SP] = cfa;
    walk->registers[USER_BP] = bp;
    walk->registers[USER_BX] = bx;
    return true;
}

// The place in the chain of this frame's return address, or 0 if the chain does not pass through
// this frame.
static size_t find_link(const StackWalk *walk)
{
    uint64_t bp = walk->state->registers[USER_BP];
    for (size_t link = 1; knows(walk, USER_BP) && link < walk->state->chain.depth; link++) {
        if (bp == walk->registers[USER_BP])
            return link;
        if (!stack_walk_read(walk, bp, &bp))
            break;
    }
    return 0;
}

static bool follow_chain(StackWalk *walk)
{
    walk->link = walk->link ? walk->link + 1 : find_link(walk);
    if (!walk->link || walk->link >= walk->state->chain.depth)
        return false;
    walk->unknown = ~(1U << USER_IP);
    walk->registers[USER_IP] = walk->state->chain.addresses[walk->link];
    return true;
}

static void add_frame(StackWalk *walk, const CodeMapping *mapping, uint64_t address)
{
    UnwoundFrame frame = { address + (walk->depth > 0),
                           knows(walk, USER_SP) ? walk->registers[USER_SP] : 0, mapping->file_key,
                           address - mapping->start + mapping->file_offset };
    if (walk->depth % FRAMES_AT_ONCE == 0)
        walk->frames = g_renew(UnwoundFrame, walk->frames, walk->depth + FRAMES_AT_ONCE);
    walk->frames[walk->depth++] = frame;
    walk->ends_in_guess = walk->is_guess;
}

bool stack_walk_step(StackWalk *walk, const CodeMapping *mapping, const UnwindRule *rule)
{
    if (!walk->is_interrupted && !rule->precedes_return)
        return false;
    add_frame(walk, mapping,
              stack_walk_address(walk) + (rule->is_trampoline && !walk->is_interrupted));
    walk->is_whole =
        rule->kind == RULE_OUTERMOST ||
        (rule->kind == RULE_ENTRY && knows(walk, USER_BP) && !walk->registers[USER_BP]);
    if (walk->is_whole || walk->depth == MAX_UNWOUND_FRAMES)
        return false;

    UnwindRule guess = unwind_rule_of_frame_pointer(stack_walk_word_bytes(walk));
    walk->is_guess = rule->kind == RULE_NONE || rule->kind == RULE_ENTRY;
    if (walk->is_guess)
        rule = &guess;
    bool has_caller = follow_rule(walk, rule) || (rule->has_frame_pointer && follow_chain(walk));
    walk->is_interrupted = rule->kind == RULE_SIGNAL;
    return has_caller;
}

Unwound stack_walk_end(StackWalk *walk)
{
    if (!walk->depth)
        add_frame(walk, &(CodeMapping){ 0 }, walk->state->registers[USER_IP]);
    // A guess may have found a return address that some earlier call left behind. Only finding that
    // frame's own caller bears it out.
    size_t depth = walk->depth - (walk->ends_in_guess && !walk->is_whole);
    return (Unwound){ g_steal_pointer(&walk->frames), depth, walk->is_whole };
}
