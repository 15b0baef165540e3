// What happened between two readings. Counters are not to be trusted: they restart with a boot, a
// migration may move steal either way, and idle time steps back by a tick now and then.
#pragma once

#include "guest/reading.h"

// Times are summed over the CPUs that were online at both readings.
typedef struct {
    int64_t elapsed_ms;
    int64_t busy_ms;
    int64_t idle_ms;
    int64_t steal_ms;
    int64_t pressure_us[PRESSURE_COUNT]; // or READING_ABSENT
} Change;

typedef enum {
    CHANGE_VALID,
    CHANGE_STALE,   // the reading is no newer than the last, and is ignored
    CHANGE_RESET,   // it is the first of its boot, or its steal has fallen
    CHANGE_INVALID, // steal has risen by more than the time that passed
} ChangeStatus;

// Compares NOW with LAST, which starts as zeros, and makes LAST ready for the next call. CHANGE is
// meaningful only if valid.
ChangeStatus change_since(Reading *last, const Reading *now, Change *change);
