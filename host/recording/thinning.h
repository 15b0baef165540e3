// Keeps samples from crowding the past out of a rolling recording. While they come too fast, only
// one in N is kept, at random, and it counts N times. All calls are for one thread.
#pragma once

#include "host/recording/writer.h"

typedef struct Thinning Thinning;

// The recording is to hold the last REACH_NS in MAX_BYTES. WRITER must outlive the result.
Thinning *thinning_new(Writer *writer, int64_t max_bytes, int64_t reach_ns);
void thinning_free(Thinning *thinning);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Thinning, thinning_free)

// How many samples the one taken at TIME_NS stands for, or 0 if it is to be left out. Times are on
// any one clock, and in order.
unsigned thinning_weigh(Thinning *thinning, int64_t time_ns);

// Call it after each commit. Until the next, the reach is at least REACH_NS.
void thinning_settle(Thinning *thinning, int64_t reach_ns);
