// A place in a recording, which moves by whole detail periods.
#pragma once

#include "host/recording/recording.h"

typedef struct {
    GArray *periods; // of Span; there is at least one
    unsigned first;
    unsigned last;
    int scale; // 0 takes single periods, and each one more takes longer steps
} Steps;

Span steps_span(const Steps *steps);

// Takes one step that begins, or ends, with that period, or with the nearest there is.
void steps_begin_at(Steps *steps, int64_t period);
void steps_end_at(Steps *steps, int64_t period);

// Takes the periods that SPAN overlaps, or else the one after it.
void steps_cover(Steps *steps, Span span);

// Goes to the next longer or shorter length that makes a difference.
void steps_rescale(Steps *steps, int direction);
