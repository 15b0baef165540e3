// Copies a stretch of one run's recording in longer steps, with its ids and times as they are. The
// intervals in which incidents began stay whole, the worst first, as far as there is room.
#pragma once

#include "host/recording/recording.h"

// The count in `quality` of the time that has been thinned.
#define THINNED_COUNT "thinned_ns"

typedef struct {
    Span span;              // it must cut no detail period
    int64_t step_ns;        // steps end near its multiples, by the wall clock
    int64_t incident_bytes; // the worst incident stays whole even if it takes more
} Coarsening;

// Writes a finished recording at PATH, which with APPENDS goes on from the one that is there. PATH
// changes in one step, and is on the disk when this returns. The window of SOURCE moves. A fault in
// writing is RECORDING_ERROR_UNWRITTEN.
bool coarse_copy_write(Recording *source, Coarsening coarsening, const char *path, bool appends,
                       GError **error);

// About how many bytes SPAN would take as one step.
bool coarse_copy_measure(Recording *source, Span span, int64_t *bytes, GError **error);
