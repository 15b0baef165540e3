// The flight recorder's files, and their shares of the cap:
//
//     live.data                  the rolling recording
//     previous.data              that of the run before
//     previous-TIME.data         those of runs before that, as far as there is room: brief ones go
//                                first, and then the oldest
//     saved/TIME-FINDING.data    the oldest go first
//     history/                   see history.h
#pragma once

#include "host/output/serve/history.h"
#include "host/recording/rolling.h"
#include "host/recording/safe_path.h"

#define TIME_PATTERN "????????T??????"

// Makes the folder, and the writer of its live.data.
Writer *flight_folder_open(const char *folder, char **moved_to, GError **error);

// The rolling recording's share of a folder of MAX_BYTES.
RollingLimits flight_folder_limits(int64_t max_bytes);

// The history's.
int64_t flight_folder_history_bytes(int64_t max_bytes);

// MOVED_TO is where the writer put the last run's recording.
bool flight_folder_keep_run(const char *folder, const char *moved_to, GError **error);

// Removes earlier runs until they fit, but none that HISTORY had no room on the disk to take in.
bool flight_folder_trim_runs(const char *folder, int64_t max_bytes, History *history,
                             GError **error);

// When the oldest of the earlier runs begins, by the wall clock, or INT64_MAX.
int64_t flight_folder_oldest_run_ns(const char *folder);

// An unused path FOLDER/TIME-ENDING.data, for what began at TIME_S since 1970.
char *flight_folder_name_file(const char *folder, int64_t time_s, const char *ending);

// Removes saved files until they fit, but never the one at KEPT_PATH, which may be NULL.
bool flight_folder_trim_saved(const char *folder, int64_t max_bytes, const char *kept_path,
                              GError **error);
