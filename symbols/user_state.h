// What a sample keeps of a thread, so that its stack can be unwound without frame pointers.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// x86-64's registers, by their numbers in DWARF. A 32-bit thread's go by the same names.
enum {
    USER_AX,
    USER_DX,
    USER_CX,
    USER_BX,
    USER_SI,
    USER_DI,
    USER_BP,
    USER_SP,
    USER_R8, // and so on to R15
    USER_IP = 16,
    USER_REGISTERS,
};

// Addresses of code, innermost first: an instruction's, and then return addresses.
typedef struct {
    const uint64_t *addresses;
    size_t depth;
} Chain;

// The caller frees the addresses, with g_free().
Chain chain_copy(Chain chain);

typedef struct {
    uint64_t registers[USER_REGISTERS];
    uint32_t unknown; // a bit for each register that the sample lacks
    bool is_32_bit;
    const void *stack; // the bytes from the stack pointer up
    size_t stack_size;
    Chain chain; // as frame pointers give it, which may reach past those bytes; it may be empty
} UserState;

// For one that is on the heap, and owns its stack's bytes. It may be NULL.
void user_state_free(UserState *state);

// The sample_regs_user that asks perf for all the registers.
uint64_t user_state_perf_mask(void);

// Whether a sample_regs_user is x86's, and has enough registers to unwind by.
bool user_state_suits_perf_mask(uint64_t mask);

// Takes the registers of a perf sample, which has a word for each bit of MASK, perhaps unaligned.
void user_state_set_perf_registers(UserState *state, uint64_t abi, uint64_t mask,
                                   const void *words);
