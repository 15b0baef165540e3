// What a sample keeps of a thread, so that its stack can be unwound without frame pointers.
#pragma once

#include <stddef.h>
#include <stdint.h>

// x86-64's registers, by their numbers in DWARF.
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

typedef struct {
    uint64_t registers[USER_REGISTERS];
    const void *stack; // the bytes from the stack pointer up
    size_t stack_size;
} UserState;
