// Picks, of a disk's several limits, the one that some requests came nearest to.
#pragma once

#include "base/clock.h"

#include <glib.h>
#include <stdbool.h>

typedef struct {
    const char *name; // NULL until there is a limit
    int64_t per_second;
    double least_ns; // the time that it spreads those requests over
} NearestLimit;

// USED is in the limit's unit, requests or bytes. Returns whether this one is now the nearest.
static inline bool nearest_limit_try(NearestLimit *nearest, const char *name, int64_t per_second,
                                     uint64_t used)
{
    double least_ns = per_second > 0 ? (double)used * NS_PER_S / (double)per_second : 0;
    if (least_ns <= nearest->least_ns)
        return false;
    *nearest = (NearestLimit){ name, per_second, least_ns };
    return true;
}

// Limits let I/O through in slices of up to 100 ms, so a second may hold a tenth less.
static inline bool nearest_limit_is_reached(const NearestLimit *nearest, int64_t span_ns)
{
    return nearest->least_ns >= 0.8 * (double)span_ns;
}

// As in "riops=100", or NULL.
static inline char *nearest_limit_spell(const NearestLimit *nearest)
{
    return nearest->name
               ? g_strdup_printf("%s=%" G_GINT64_FORMAT, nearest->name, nearest->per_second)
               : NULL;
}
