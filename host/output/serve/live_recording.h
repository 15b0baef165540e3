// The live recording, as threads other than the collector's read it.
#pragma once

#include "host/recording/recording.h"

typedef struct LiveRecording LiveRecording;

// HURRY asks the collector to end its interval now, and may be called on any thread.
LiveRecording *live_recording_new(const char *location, void (*hurry)(void *data), void *data);
void live_recording_free(LiveRecording *live);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LiveRecording, live_recording_free)

// The collector has committed an interval that ends at END_NS, and it is now NOW_NS.
void live_recording_advance(LiveRecording *live, int64_t end_ns, int64_t now_ns);

// Ends every wait, present and future.
void live_recording_close(LiveRecording *live);

#define LIVE_RECORDING_ANY_AGE INT64_MAX

// The end of the last interval. If that is older than MAX_AGE_NS, a new one is ended first.
int64_t live_recording_end_ns(LiveRecording *live, int64_t max_age_ns);

// Opens the recording once it reaches END_NS, or as it is if the disk keeps us waiting.
Recording *live_recording_open(LiveRecording *live, int64_t end_ns, GError **error);

// The present moment, in the recording's time.
int64_t live_recording_now_ns(LiveRecording *live);

// Waits for an interval that ends after *END_NS, and leaves its end there. Returns false, at once,
// once it is closed.
bool live_recording_await(LiveRecording *live, int64_t *end_ns);
