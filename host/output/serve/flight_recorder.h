// Watches the live recording for critical findings, and saves the minutes around them in a folder:
//
//     live.data                        the rolling recording
//     previous.data                    that of the run before
//     saved/TIME-FINDING.data          the oldest go when they outgrow their share of the cap
#pragma once

#include "host/output/serve/feed.h"
#include "host/recording/rolling.h"

typedef struct FlightRecorder FlightRecorder;

// Makes the folder, and the writer of its live.data.
Writer *flight_recorder_open_folder(const char *folder, char **moved_to, GError **error);

// The rolling recording's share of a folder of MAX_BYTES.
RollingLimits flight_recorder_limits(int64_t max_bytes);

// MOVED_TO is where the writer put the last run's recording, or NULL. ON_SAVE hears of each new
// file.
FlightRecorder *flight_recorder_new(const char *folder, int64_t max_bytes, const char *moved_to,
                                    Rolling *rolling, void (*on_save)(const char *path),
                                    GError **error);
void flight_recorder_free(FlightRecorder *recorder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FlightRecorder, flight_recorder_free)

// Call it every few seconds, on one thread, and with IS_LAST once the collection has ended. It does
// nothing most times, so as to keep its cost down.
bool flight_recorder_watch(FlightRecorder *recorder, Feed *feed, bool is_last, GError **error);
