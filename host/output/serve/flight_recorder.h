// Watches the live recording for critical findings, and saves the minutes around them in its
// folder.
#pragma once

#include "host/output/serve/flight_folder.h"
#include "host/output/serve/live_recording.h"

typedef struct FlightRecorder FlightRecorder;

// How far back the live recording has to reach for an incident to be saved whole.
int64_t flight_recorder_reach_ns(void);

// ON_SAVE hears of each new file.
FlightRecorder *flight_recorder_new(const char *folder, int64_t max_bytes, Rolling *rolling,
                                    void (*on_save)(const char *path));
void flight_recorder_free(FlightRecorder *recorder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FlightRecorder, flight_recorder_free)

// Call it after each interval, on one thread. What lies before HORIZON_NS may be dropped
// afterwards. It does nothing most times, so as to keep its cost down.
bool flight_recorder_watch(FlightRecorder *recorder, LiveRecording *live, int64_t horizon_ns,
                           GError **error);

// Completes the last incident, once the collection has ended.
bool flight_recorder_finish(FlightRecorder *recorder, LiveRecording *live, GError **error);
