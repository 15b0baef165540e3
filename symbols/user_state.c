#include "symbols/user_state.h"

#include <asm/perf_regs.h>
#include <glib.h>
#include <linux/perf_event.h>
#include <string.h>

static const uint8_t perf_numbers[USER_REGISTERS] = {
    PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,  PERF_REG_X86_SI,
    PERF_REG_X86_DI,  PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,
    PERF_REG_X86_R10, PERF_REG_X86_R11, PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14,
    PERF_REG_X86_R15, PERF_REG_X86_IP,
};

Chain chain_copy(Chain chain)
{
    return (Chain){ g_memdup2(chain.addresses, chain.depth * sizeof(uint64_t)), chain.depth };
}

void user_state_free(UserState *state)
{
    if (state)
        g_free((void *)state->stack);
    g_free(state);
}

uint64_t user_state_perf_mask(void)
{
    uint64_t mask = 0;
    for (int i = 0; i < USER_REGISTERS; i++)
        mask |= 1ULL << perf_numbers[i];
    return mask;
}

bool user_state_suits_perf_mask(uint64_t mask)
{
    uint64_t needed = 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP;
    uint64_t unused = 1 << PERF_REG_X86_FLAGS | 1 << PERF_REG_X86_CS | 1 << PERF_REG_X86_SS;
    return (mask & needed) == needed && !(mask & ~(user_state_perf_mask() | unused));
}

void user_state_set_perf_registers(UserState *state, uint64_t abi, uint64_t mask, const void *words)
{
    state->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
    for (int i = 0; i < USER_REGISTERS; i++) {
        uint64_t bit = 1ULL << perf_numbers[i];
        size_t index = (size_t)__builtin_popcountll(mask & (bit - 1));
        if (mask & bit)
            memcpy(&state->registers[i], (const char *)words + index * sizeof bit, sizeof bit);
        else
            state->unknown |= 1U << i;
    }
}
