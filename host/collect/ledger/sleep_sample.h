// The sleeps that the hooks report one by one, and what each stands for.
#pragma once

#include "host/collect/ledger/sleep.h"
#include "host/ledger/machine.h"

// A sleep at least this long is always sampled, and a shorter one with a chance in proportion to
// its length. The holder of a lock is looked at more closely, since it stands for all who wait.
enum {
    SLEEP_PERIOD_NS = 1 << 24,
    HOLDER_PERIOD_NS = 1 << 20,
};

static inline __u64 sleep_period_ns(const Sleep *sleep)
{
    return sleep->held_lock ? HOLDER_PERIOD_NS : SLEEP_PERIOD_NS;
}

enum {
    SAMPLE_SLEEP = 0xffff, // no WaitSample, whose ring these share, is of this kind
};

typedef struct SleepSample {
    __u16 kind;
    __u16 is_open;
    Slot slot;
    __u64 start_ns;
    __u64 end_ns;
    Sleep sleep;
} SleepSample;

// 0 if it was not found.
static inline __u64 sleep_sample_wchan(const SleepSample *sample)
{
    return sample->sleep.wchan_ns == sample->start_ns ? sample->sleep.wchan : 0;
}

// Whether it was taken by chance, and so stands for others too.
static inline bool sleep_sample_is_drawn(const SleepSample *sample)
{
    return !sample->is_open && sample->end_ns - sample->start_ns < sleep_period_ns(&sample->sleep);
}

// For how much of a span's sleep it stands.
static inline __u64 sleep_sample_weight_ns(const SleepSample *sample, __u64 from_ns, __u64 to_ns)
{
    __u64 overlap_ns = excess(lesser(sample->end_ns, to_ns), greater(sample->start_ns, from_ns));
    return overlap_ns && sleep_sample_is_drawn(sample) ? sleep_period_ns(&sample->sleep)
                                                       : overlap_ns;
}
