// Saves the minutes around incidents, from the live recording into its folder. One thread at a time
// may call these.
#pragma once

#include "host/analysis/table.h"
#include "host/output/serve/flight_folder.h"
#include "host/output/serve/live_recording.h"

typedef struct FlightRecorder FlightRecorder;

// How far back the live recording has to reach for an incident to be saved whole.
int64_t flight_recorder_reach_ns(void);

// ON_SAVE hears of each file that has gained an incident.
FlightRecorder *flight_recorder_new(const char *folder, int64_t max_bytes, Rolling *rolling,
                                    void (*on_save)(const char *path));
void flight_recorder_free(FlightRecorder *recorder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FlightRecorder, flight_recorder_free)

// Takes note of the INCIDENTS, worst first, that were found in the window of RECORDING.
void flight_recorder_add(FlightRecorder *recorder, Recording *recording, const Table *incidents);

// Call it after each interval, to write the files that are due. What lies before HORIZON_NS may be
// dropped afterwards, so with INT64_MAX every file is completed.
bool flight_recorder_save(FlightRecorder *recorder, LiveRecording *live, int64_t horizon_ns,
                          GError **error);
