// Keeps a recording that never ends within bounds, by forgetting its past.
#pragma once

#include "host/recording/recording.h"
#include "host/recording/writer.h"

typedef struct Rolling Rolling;

typedef struct {
    int64_t max_bytes;
    int64_t max_journal_bytes; // 0 for a recording in memory
    int64_t max_age_ns;        // 0 for no limit
} RollingLimits;

// WRITER must outlive it.
Rolling *rolling_new(Writer *writer, const RollingLimits *limits);
void rolling_free(Rolling *rolling);

// Call it right after each commit of detail, which ended at END_NS. Any thread may call the rest.
bool rolling_advance(Rolling *rolling, int64_t end_ns, GError **error);

// What lies before this time has to go. There is room for another interval or two meanwhile.
int64_t rolling_horizon_ns(Rolling *rolling);

// Drops what lies before a time that was the horizon. It leaves the file with the next commit.
void rolling_forget(Rolling *rolling, int64_t horizon_ns);

// Whether the past has been held on to for so long that it must go, come what may.
bool rolling_is_overfull(Rolling *rolling);

// The start of what has not been dropped.
int64_t rolling_start_ns(Rolling *rolling);

// Saves the window of RECORDING, which is a reader of this one, as a finished recording with NOTE.
// A file at PATH is replaced in one step.
bool rolling_extract(Rolling *rolling, Recording *recording, const char *note, const char *path,
                     GError **error);
