// A recording's times, as a clock on the wall showed them.
#pragma once

#include "host/recording/recording.h"

// In local time, with a FORMAT of g_date_time_format(). NULL if the recording's start is unknown.
char *wall_clock_format(Recording *recording, int64_t time_ns, const char *format);
