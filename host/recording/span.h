// A stretch of a recording's time.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t start_ns;
    int64_t end_ns;
} Span;

#define ALL_TIME ((Span){ 0, INT64_MAX })

static inline int64_t span_length_ns(Span span)
{
    return span.end_ns - span.start_ns;
}

static inline int64_t span_middle_ns(Span span)
{
    return span.start_ns + span_length_ns(span) / 2;
}

static inline Span span_shift(Span span, int64_t by_ns)
{
    return (Span){ span.start_ns + by_ns, span.end_ns + by_ns };
}

// It ends before it starts if they have no time in common.
static inline Span span_intersect(Span a, Span b)
{
    return (Span){ MAX(a.start_ns, b.start_ns), MIN(a.end_ns, b.end_ns) };
}

static inline bool span_overlaps(Span a, Span b)
{
    return a.start_ns < b.end_ns && b.start_ns < a.end_ns;
}

static inline bool span_contains(Span outer, Span inner)
{
    return outer.start_ns <= inner.start_ns && inner.end_ns <= outer.end_ns;
}
