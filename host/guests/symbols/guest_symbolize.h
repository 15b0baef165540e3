// Adds guests' names to a finished recording.
#pragma once

#include "host/guests/session_thread.h"
#include "host/recording/recording.h"

typedef struct {
    int64_t named;       // frames that have gained a function
    int64_t unnamed;     // guest frames that still have none
    GPtrArray *warnings; // about this run; they are not stored
    bool has_named_containers;
    bool has_failed; // some guest was refused or out of reach
} SymbolizeResult;

void symbolize_result_clear(SymbolizeResult *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SymbolizeResult, symbolize_result_clear)

// Names that are there stay. The caller saves the recording, or not.
bool guest_symbolize(Recording *recording, const GuestNamesSettings *settings,
                     SymbolizeResult *result, GError **error);
