#include "host/analysis/wall_clock.h"

#include "host/analysis/repeated_hour.h"

#include <math.h>
#include <string.h>
#include <time.h>

#define MAX_DATELESS_NS (12 * 3600 * NS_PER_S)

WallClock wall_clock_of(Recording *recording)
{
    return (WallClock){ recording_meta_figure(recording, "started_ns"),
                        span_length_ns(recording_extent(recording)) > MAX_DATELESS_NS,
                        recording_meta_figure(recording, "endless") != 1 };
}

// Tables have millions of times, and GDateTime would look the zone up for each.
Quantity wall_clock_spell(WallClock clock, int64_t time_ns, int decimals)
{
    Quantity quantity;
    int64_t time_us = clock.started_ns / 1000 + time_ns / 1000;
    time_t time_s = time_us / G_USEC_PER_SEC;
    struct tm local;
    if (clock.started_ns < 0 || time_us < 0 || !localtime_r(&time_s, &local)) {
        g_snprintf(quantity.text, sizeof quantity.text, "%.*f s", MAX(decimals, 1),
                   (double)time_ns / NS_PER_S);
        return quantity;
    }
    size_t length =
        strftime(quantity.text, sizeof quantity.text, clock.needs_date ? "%F %T" : "%T", &local);
    g_snprintf(quantity.text + length, sizeof quantity.text - length, ".%06d",
               (int)(time_us % G_USEC_PER_SEC));
    length += decimals ? MIN(decimals, 6) + 1 : 0;
    quantity.text[length] = '\0';
    if (repeated_hour_distance_s(time_s))
        strftime(quantity.text + length, sizeof quantity.text - length, "%z", &local);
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

// Seconds would be of no use in a folder, whose start moves when its oldest run is dropped.
char *wall_clock_options(WallClock clock, Span span)
{
    if (clock.has_seconds || clock.started_ns < 0)
        return g_strdup_printf("--from %.12g --to %.12g", round((double)span.start_ns / 1e7) / 100,
                               round((double)span.end_ns / 1e7) / 100);
    Quantity from = wall_clock_spell(clock, span.start_ns, 2);
    Quantity to = wall_clock_spell(clock, span.end_ns, 2);
    GString *options = g_string_new(NULL);
    g_string_printf(options, "--from %s --to %s", g_strdelimit(from.text, " ", 'T'),
                    g_strdelimit(to.text, " ", 'T'));
    g_string_replace(options, ".00", "", 0);
    return g_string_free(options, false);
}

char *wall_clock_format(Recording *recording, int64_t time_ns, const char *format)
{
    Figure started_ns = recording_meta_figure(recording, "started_ns");
    g_autoptr(GDateTime) time =
        g_date_time_new_from_unix_local((started_ns / 1000 + time_ns / 1000) / G_USEC_PER_SEC);
    return started_ns >= 0 && time ? g_date_time_format(time, format) : NULL;
}
