// The kernel's clocks, in nanoseconds. Timeouts that go to GLib stay in its microseconds.
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

// A recording follows the wall clock only when that is set by this much, so it may be off by less.
#define CLOCK_STEP_NS (2 * NS_PER_S)

static inline int64_t timespec_ns(struct timespec time)
{
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static inline int64_t clock_now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_ns(now);
}
