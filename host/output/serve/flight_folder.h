// The flight recorder's files, and their shares of the cap:
//
//     live.data                  the rolling recording
//     previous.data              that of the run before
//     previous-TIME.data         those of runs before that, as far as there is room: brief ones go
//                                first, and then the oldest
//     saved/TIME-FINDING.data    the oldest go first
#pragma once

#include "host/recording/rolling.h"

// Makes the folder, and the writer of its live.data.
Writer *flight_folder_open(const char *folder, char **moved_to, GError **error);

// The rolling recording's share of a folder of MAX_BYTES.
RollingLimits flight_folder_limits(int64_t max_bytes);

// MOVED_TO is where the writer put the last run's recording.
bool flight_folder_keep_run(const char *folder, int64_t max_bytes, const char *moved_to,
                            GError **error);

// An unused path for an incident with this code that began at TIME_S since 1970.
char *flight_folder_name_saved(const char *folder, int64_t time_s, const char *code);

// Removes saved files until they fit, but never the one at KEPT_PATH.
bool flight_folder_trim_saved(const char *folder, int64_t max_bytes, const char *kept_path,
                              GError **error);
