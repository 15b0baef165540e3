// Judges the live recording a few intervals at a time, and all of it, at a bounded cost.
#pragma once

#include "host/output/serve/incident_log.h"

#define MIN_LOOK_NS (9 * NS_PER_S)      // the shortest window that we judge by choice
#define MAX_LOOK_GAP_NS (30 * NS_PER_S) // however costly judging is

enum {
    CPU_SHARE_DIVISOR = 800, // work that can wait should take no more than one part in this many
};

// It starts as zeroes.
typedef struct {
    int64_t looked_ns; // up to here
    int64_t gap_ns;    // until the next look
    IncidentLog *log;  // which is told of warnings too; may be NULL
} IncidentWatch;

// Whether to look, now that the recording reaches END_NS, and may lose what is before HORIZON_NS.
bool incident_watch_is_due(const IncidentWatch *watch, int64_t end_ns, int64_t horizon_ns);

// Gives the grave incidents in what is new in RECORDING from START_NS on, as rows of the `findings`
// view, and leaves the time that it judged as the window.
Table *incident_watch_look(IncidentWatch *watch, Recording *recording, int64_t start_ns,
                           GError **error);
