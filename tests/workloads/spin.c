// Spends 75% of its time in hot_alpha and 25% in hot_beta.
//
//     spin [RUN_US SLEEP_US]    with arguments, it rests between bursts
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUNDS = 20000
};

// One dependent multiplication a round, so that the time does not depend on how a loop is aligned.
#define CHURN(rounds)                                                                              \
    for (unsigned long i = 0, x = 1; i < (rounds); i++)                                            \
    __asm__ volatile("imul %0, %0; imul %0, %0; imul %0, %0" : "+r"(x))

static long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// The volatile local makes the compiler give these leaves a frame, so that their caller is seen.
__attribute__((noinline)) void hot_alpha(void)
{
    volatile unsigned long rounds = 3 * ROUNDS;
    CHURN(rounds);
}

__attribute__((noinline)) void hot_beta(void)
{
    volatile unsigned long rounds = ROUNDS;
    CHURN(rounds);
}

int main(int argc, char **argv)
{
    long run_us = argc > 2 ? strtol(argv[1], NULL, 10) : 0;
    long sleep_us = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    for (long since_us = now_us();;) {
        hot_alpha();
        hot_beta();
        if (sleep_us && now_us() - since_us >= run_us) {
            usleep(sleep_us);
            since_us = now_us();
        }
    }
}
