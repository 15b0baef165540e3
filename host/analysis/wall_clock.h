// A recording's times, as a clock on the wall showed them, in local time.
#pragma once

#include "host/analysis/units.h"
#include "host/recording/recording.h"

typedef struct {
    Figure started_ns; // or UNKNOWN
    bool needs_date;   // the recording is too long for a time of day to say which day
    bool has_seconds;  // it has a start that its user chose, so seconds from there mean something
} WallClock;

#define NO_WALL_CLOCK ((WallClock){ UNKNOWN, .has_seconds = true })

WallClock wall_clock_of(Recording *recording);

// "03:12:05", "2025-03-01 03:12:05", or with no clock "12.0 s", as --from and --to take them.
Quantity wall_clock_spell(WallClock clock, int64_t time_ns, int decimals);

// For a sentence. The same, or where seconds mean something "12.0 s (03:12:05)".
char *wall_clock_tell(WallClock clock, int64_t time_ns, int decimals);

// "03:12:05 to 03:12:07", or "12.0 s to 14.0 s (03:12:05 to 03:12:07)".
char *wall_clock_tell_span(WallClock clock, Span span);

// The --from and --to that choose SPAN, for a shell.
char *wall_clock_options(WallClock clock, Span span);

// With a FORMAT of g_date_time_format(). NULL if the recording's start is unknown.
char *wall_clock_format(Recording *recording, int64_t time_ns, const char *format);
