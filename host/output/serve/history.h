// The past that no longer fits the live recording, in the files history/TIME-STEPs.data. Each holds
// a stretch of one run, in steps of one length. When room runs out the oldest files of one length
// are summed into longer steps, and only those with the longest are ever dropped.
//
// A file is whole and on the disk before what it replaces is removed, so a kill or a full disk at
// any moment loses nothing. One thread at a time may call these.
#pragma once

#include "host/recording/recording.h"

typedef struct History History;

// FOLDER is that of `serve`, and the history may take MAX_BYTES of it.
History *history_new(const char *folder, int64_t max_bytes);
void history_free(History *history);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(History, history_free)

// Takes in what it lacks of SPAN of RECORDING, whose window moves. Unless the fault is
// RECORDING_ERROR_UNWRITTEN, trying again is of no use.
bool history_keep(History *history, Recording *recording, Span span, GError **error);

// Thins what is there until it fits, which history_keep() does too.
bool history_trim(History *history, GError **error);

typedef struct {
    int64_t since_ns;  // the oldest time that it or LIVE has, by the wall clock
    int64_t length_ns; // that it has if it is full, or else will have at the present rate
} Reach;

bool history_reach(History *history, Recording *live, Reach *reach, GError **error);
