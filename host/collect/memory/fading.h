// A sum of the recent past: each term loses half of its weight in a minute.
#pragma once

#include "base/clock.h"

#include <math.h>

#define HALF_LIFE_NS (60.0 * NS_PER_S)

typedef struct {
    double sum;
    int64_t time_ns;
} Fading;

static inline double fading_get(Fading fading, int64_t now_ns)
{
    return fading.sum * exp2((double)(fading.time_ns - now_ns) / HALF_LIFE_NS);
}

// A negative term takes the sum no lower than 0.
static inline void fading_add(Fading *fading, double term, int64_t now_ns)
{
    *fading = (Fading){ fmax(fading_get(*fading, now_ns) + term, 0), now_ns };
}
