// The arguments of --from and --to.
#pragma once

#include "host/recording/recording.h"

// Gives TEXT in the recording's time. It is one of:
//
//     90, 1.5s, 2m, 1h        after the start of EXTENT's recording
//     -30, -5m                before the end of EXTENT
//     14:03, 14:03:20.5       a time of day: its latest in EXTENT, or else the nearest
//     2025-03-01 14:03:20     ISO 8601; this and a time of day are local unless they have a zone
//
// STARTED_NS is the wall clock at the recording's time 0.
bool time_option_parse(const char *text, Span extent, Figure started_ns, int64_t *time_ns,
                       GError **error);

// Both options, either of which may be NULL for that end of EXTENT. A time of day in TO is the one
// that follows FROM.
bool time_option_parse_span(const char *from, const char *to, Span extent, Figure started_ns,
                            Span *span, GError **error);
