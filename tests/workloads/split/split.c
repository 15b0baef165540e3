// Spends 75% of its time in in_program, and 25% in its library's in_library. It first prints the
// addresses of the two.
#include "churn.h"

#include <stdio.h>

__attribute__((noinline, aligned(256))) void in_program(void)
{
    volatile unsigned long rounds = 3 * ROUNDS;
    CHURN(rounds);
}

int main(void)
{
    printf("ready %lu %lu\n", (unsigned long)in_program, (unsigned long)in_library);
    fflush(stdout);
    for (;;) {
        in_program();
        in_library();
    }
}
