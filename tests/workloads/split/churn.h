#pragma once

enum {
    ROUNDS = 20000
};

// One dependent multiplication a round, so that the time does not depend on how a loop is aligned.
// The caller is aligned, since an emulator is slower on a loop that spans two pages.
#define CHURN(rounds)                                                                              \
    for (unsigned long i = 0, x = 1; i < (rounds); i++)                                            \
    __asm__ volatile("imul %0, %0; imul %0, %0; imul %0, %0" : "+r"(x))

__attribute__((noinline, aligned(256))) void in_library(void);
