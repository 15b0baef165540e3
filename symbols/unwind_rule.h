// How to get from one address in a file's code to its caller: a row of an unwind table, boiled down
// to what a walk needs. The sandboxed child makes these, so any field may hold anything.
#pragma once

#include "symbols/user_state.h"

// What a value starts from, beside the registers.
enum {
    BASE_CFA = USER_REGISTERS, // the canonical frame address: the stack pointer before the call
    BASE_NONE,                 // the value is lost
};

// BASE + OFFSET; or with IS_LOADED, ADDEND more than the word at that address.
typedef struct {
    int32_t offset;
    int16_t addend;
    uint8_t base;
    uint8_t is_loaded;
} RuleValue;

typedef enum {
    RULE_NONE, // no table covers the address
    RULE_CALLED,
    RULE_SIGNAL,    // the "caller" is the instruction that a signal interrupted
    RULE_OUTERMOST, // a thread or a coroutine begins here
    RULE_ENTRY,     // no table, but outermost if the frame pointer is 0, as at a program's entry
} RuleKind;

// Other registers matter to a walk only in the sampled function, whose own are known.
typedef struct {
    RuleValue cfa;
    RuleValue ip; // these three are the caller's
    RuleValue bp;
    RuleValue bx;
    uint8_t kind;
    uint8_t has_frame_pointer;
    uint8_t precedes_return; // the next byte can be a return address
    uint8_t is_trampoline;   // that address is the start of some code, and follows no call
} UnwindRule;

// The rule in the body of a function that keeps a frame pointer.
static inline UnwindRule unwind_rule_of_frame_pointer(int word_bytes)
{
    return (UnwindRule){ .cfa = { 2 * word_bytes, .base = USER_BP },
                         .ip = { -word_bytes, .base = BASE_CFA, .is_loaded = true },
                         .bp = { -2 * word_bytes, .base = BASE_CFA, .is_loaded = true },
                         .bx = { .base = BASE_NONE },
                         .kind = RULE_CALLED,
                         .has_frame_pointer = true };
}
