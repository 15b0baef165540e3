#include "host/analysis/wall_clock.h"

#include <string.h>

#define MAX_DATELESS_NS (12 * 3600 * NS_PER_S)

WallClock wall_clock_of(Recording *recording)
{
    return (WallClock){ recording_meta_figure(recording, "started_ns"),
                        span_length_ns(recording_extent(recording)) > MAX_DATELESS_NS,
                        recording_meta_figure(recording, "endless") != 1 };
}

// NULL if it is unknown, or beyond the calendar.
static GDateTime *moment_at(Figure started_ns, int64_t time_ns)
{
    int64_t time_us = started_ns / 1000 + time_ns / 1000;
    g_autoptr(GDateTime) second =
        started_ns < 0 ? NULL : g_date_time_new_from_unix_local(time_us / G_USEC_PER_SEC);
    return second ? g_date_time_add(second, time_us % G_USEC_PER_SEC) : NULL;
}

Quantity wall_clock_spell(WallClock clock, int64_t time_ns, int decimals)
{
    Quantity quantity;
    g_autoptr(GDateTime) moment = moment_at(clock.started_ns, time_ns);
    if (!moment) {
        g_snprintf(quantity.text, sizeof quantity.text, "%.*f s", MAX(decimals, 1),
                   (double)time_ns / NS_PER_S);
        return quantity;
    }
    g_autofree char *text = g_date_time_format(moment, clock.needs_date ? "%F %T" : "%T");
    g_autofree char *fraction = g_date_time_format(moment, ".%f");
    g_snprintf(quantity.text, sizeof quantity.text, "%s%.*s", text, decimals ? decimals + 1 : 0,
               fraction);
    return quantity;
}

static bool tells_both(WallClock clock)
{
    return clock.has_seconds && clock.started_ns >= 0;
}

char *wall_clock_tell(WallClock clock, int64_t time_ns, int decimals)
{
    if (!tells_both(clock))
        return g_strdup(wall_clock_spell(clock, time_ns, decimals).text);
    return g_strdup_printf("%s (%s)", wall_clock_spell(NO_WALL_CLOCK, time_ns, decimals).text,
                           wall_clock_spell(clock, time_ns, 0).text);
}

// The end has no date where it is the same as the start's.
static char *spell_span(WallClock clock, Span span)
{
    int decimals = ABS(span_length_ns(span)) < NS_PER_S;
    Quantity start = wall_clock_spell(clock, span.start_ns, decimals);
    Quantity end = wall_clock_spell(clock, span.end_ns, decimals);
    size_t date_length = clock.needs_date && clock.started_ns >= 0 ? strlen("2025-03-01 ") : 0;
    return g_strdup_printf("%s to %s", start.text,
                           end.text +
                               (strncmp(start.text, end.text, date_length) ? 0 : date_length));
}

char *wall_clock_tell_span(WallClock clock, Span span)
{
    if (!tells_both(clock))
        return spell_span(clock, span);
    g_autofree char *seconds = spell_span(NO_WALL_CLOCK, span);
    g_autofree char *times = spell_span(clock, span);
    return g_strdup_printf("%s (%s)", seconds, times);
}

char *wall_clock_format(Recording *recording, int64_t time_ns, const char *format)
{
    g_autoptr(GDateTime) moment =
        moment_at(recording_meta_figure(recording, "started_ns"), time_ns);
    return moment ? g_date_time_format(moment, format) : NULL;
}
