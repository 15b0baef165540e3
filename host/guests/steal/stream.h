// The lines of one virtprof-guest, as they come in on the main context. The guest controls them, so
// it is given only so many bytes and readings an interval.
#pragma once

#include "guest/reading.h"

#include <glib.h>

typedef struct HelperStream HelperStream;

typedef void HelperReadingFunc(const Reading *reading, void *data);

// It takes over FD.
HelperStream *helper_stream_new(int fd, HelperReadingFunc *on_reading, void *data);
void helper_stream_free(HelperStream *stream);

// Starts a new interval. It returns false once the other end has closed.
bool helper_stream_renew(HelperStream *stream);

// The lines that were no readings, or too many, since the last call.
int64_t helper_stream_take_dropped(HelperStream *stream);
