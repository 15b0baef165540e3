// Thins the rows of a step: a stretch of the past whose intervals have been summed. Every total
// stays exact. What goes is the detail that grows with time: most stacks, small culprits, short
// stalls, and events. A series is treated by the names of its columns.
#pragma once

#include "host/recording/tally.h"

typedef struct CoarseRows CoarseRows;

CoarseRows *coarse_rows_new(int64_t step_ns);
void coarse_rows_free(CoarseRows *coarse);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CoarseRows, coarse_rows_free)

// Adds what stays of ROWS, which it may sort, to KEPT. Give it the series in their order.
void coarse_rows_thin(CoarseRows *coarse, SeriesId series, Tally *rows, Tally *kept);
