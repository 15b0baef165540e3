// Each thread does RUN_US of CPU work once every PERIOD_US, and prints how many microseconds that
// took.
//
//     burst THREADS RUN_US PERIOD_US
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long run_us, period_us;

static long read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void *work(void *unused)
{
    for (;;) {
        usleep(period_us - read_us(CLOCK_MONOTONIC) % period_us);
        long began_us = read_us(CLOCK_MONOTONIC);
        long goal_us = read_us(CLOCK_THREAD_CPUTIME_ID) + run_us;
        while (read_us(CLOCK_THREAD_CPUTIME_ID) < goal_us)
            ;
        dprintf(STDOUT_FILENO, "%ld\n", read_us(CLOCK_MONOTONIC) - began_us);
    }
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    run_us = strtol(argv[2], NULL, 10);
    period_us = strtol(argv[3], NULL, 10);
    pthread_t thread;
    for (long more = strtol(argv[1], NULL, 10) - 1; more > 0; more--)
        pthread_create(&thread, NULL, work, NULL);
    work(NULL);
}
