// Spins at the end of a random chain of calls, so that nearly every sample has a stack of its own.
#include <stdlib.h>

enum {
    DEPTH = 30,
    ROUNDS = 20000
};

static void walk(long turns, int depth);

// The volatile locals keep the two apart, and their calls from becoming jumps.
__attribute__((noinline)) void turn_left(long turns, int depth)
{
    volatile int side = 0;
    walk(turns, depth);
    side++;
}

__attribute__((noinline)) void turn_right(long turns, int depth)
{
    volatile int side = 1;
    walk(turns, depth);
    side++;
}

__attribute__((noinline)) void hot_centre(void)
{
    for (volatile int round = 0; round < ROUNDS; round++)
        continue;
}

static void walk(long turns, int depth)
{
    if (depth)
        (turns & 1 ? turn_right : turn_left)(turns >> 1, depth - 1);
    else
        hot_centre();
}

int main(void)
{
    for (;;)
        walk(random(), DEPTH);
}
