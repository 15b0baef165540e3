// What `serve` does with a folder beside saving incidents: it moves the past into the history, and
// says how far back that reaches. One thread at a time may call these.
#pragma once

#include "host/output/serve/flight_folder.h"
#include "host/output/serve/live_recording.h"

typedef struct Archive Archive;

// WRITER is that of the live recording. ON_REACH is given a sentence now and then.
Archive *archive_new(const char *folder, int64_t max_bytes, Writer *writer,
                     void (*on_reach)(const char *text));
void archive_free(Archive *archive);

// Call it once, to fit what earlier runs left into the cap.
bool archive_trim(Archive *archive, GError **error);

// Call it before SPAN of the live recording is dropped. history_keep() says what a fault means.
bool archive_keep(Archive *archive, LiveRecording *live, Span span, GError **error);

// Call it after each interval.
bool archive_tell_reach(Archive *archive, LiveRecording *live, GError **error);
