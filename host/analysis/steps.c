#include "host/analysis/steps.h"

static const int64_t seconds[] = { 0, 10, 60, 600, 3600, 6 * 3600L, 24 * 3600L };

static Span period_at(const Steps *steps, unsigned index)
{
    return g_array_index(steps->periods, Span, index);
}

Span steps_span(const Steps *steps)
{
    return (Span){ period_at(steps, steps->first).start_ns, period_at(steps, steps->last).end_ns };
}

// Periods are never quite as long as they are meant to be, so one fits if its middle does.
static bool has_room(const Steps *steps, int64_t from_ns, unsigned period)
{
    return ABS(span_middle_ns(period_at(steps, period)) - from_ns) <
           seconds[steps->scale] * NS_PER_S;
}

void steps_begin_at(Steps *steps, int64_t period)
{
    steps->first = steps->last = CLAMP(period, 0, (int64_t)steps->periods->len - 1);
    while (steps->last + 1 < steps->periods->len &&
           has_room(steps, steps_span(steps).start_ns, steps->last + 1))
        steps->last++;
}

void steps_end_at(Steps *steps, int64_t period)
{
    steps->first = steps->last = CLAMP(period, 0, (int64_t)steps->periods->len - 1);
    while (steps->first > 0 && has_room(steps, steps_span(steps).end_ns, steps->first - 1))
        steps->first--;
}

void steps_cover(Steps *steps, Span span)
{
    unsigned period = 0, count = steps->periods->len;
    while (period + 1 < count && period_at(steps, period).end_ns <= span.start_ns)
        period++;
    steps->first = period;
    while (period + 1 < count && period_at(steps, period + 1).start_ns < span.end_ns)
        period++;
    steps->last = period;
}

// At the recording's end, a step grows backward.
static void fill_step(Steps *steps)
{
    steps_begin_at(steps, steps->first);
    if (steps->scale > 0 && steps->last + 1 == steps->periods->len)
        steps_end_at(steps, steps->last);
}

void steps_rescale(Steps *steps, int direction)
{
    int longest = G_N_ELEMENTS(seconds) - 1;
    int64_t before_ns = span_length_ns(steps_span(steps));
    Steps tried;
    int scale = steps->scale;
    do {
        scale = CLAMP(scale + direction, 0, longest);
        tried = *steps;
        tried.scale = scale;
        fill_step(&tried);
    } while (direction * (span_length_ns(steps_span(&tried)) - before_ns) <= 0 && scale > 0 &&
             scale < longest);
    if (direction < 0 || span_length_ns(steps_span(&tried)) > before_ns)
        *steps = tried;
}
