// A walk up one copied stack, a frame at a time. Its driver finds the rule for each address, and so
// may put the walk aside until it has one. The stack and the rules are both a tenant's.
#pragma once

#include "symbols/unwind_rule.h"
#include "symbols/unwinder.h"

typedef struct {
    const UserState *state;
    uint64_t registers[USER_REGISTERS]; // of the frame that comes next
    uint32_t unknown;
    bool is_interrupted; // that frame's address is an instruction's, not a return address
    bool is_guess;       // it was reached without a table
    size_t link;         // its place in the state's chain, once the walk has left the copy; else 0
    bool ends_in_guess;  // the last of the frames was such a guess
    bool is_whole;
    UnwoundFrame *frames;
    size_t depth;
} StackWalk;

void stack_walk_begin(StackWalk *walk, const UserState *state);

// The address whose rule is needed next.
uint64_t stack_walk_address(const StackWalk *walk);

// Takes the frame at that address, and moves on to its caller. False if the walk is over.
bool stack_walk_step(StackWalk *walk, const CodeMapping *mapping, const UnwindRule *rule);

// False if the copy does not hold the word.
bool stack_walk_read(const StackWalk *walk, uint64_t address, uint64_t *word);

Unwound stack_walk_end(StackWalk *walk);

static inline int stack_walk_word_bytes(const StackWalk *walk)
{
    return walk->state->is_32_bit ? 4 : 8;
}
