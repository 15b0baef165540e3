// Makes threads at a steady rate, one at a time. Each uses so much CPU time, and ends.
//
//     threads COUNT PER_SECOND SPIN_US
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define NS_PER_S 1000000000L

static long spin_ns;

static long clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void *live(void *unused)
{
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < spin_ns)
        ;
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: threads COUNT PER_SECOND SPIN_US");
    long count = atol(argv[1]), step_ns = NS_PER_S / atol(argv[2]);
    spin_ns = atol(argv[3]) * 1000;
    for (long due_ns = clock_ns(CLOCK_MONOTONIC); count--; due_ns += step_ns) {
        if (due_ns > clock_ns(CLOCK_MONOTONIC))
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                            &(struct timespec){ due_ns / NS_PER_S, due_ns % NS_PER_S }, NULL);
        pthread_t thread;
        if (pthread_create(&thread, NULL, live, NULL) || pthread_join(thread, NULL))
            errx(1, "cannot make a thread");
    }
    return 0;
}
