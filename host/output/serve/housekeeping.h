// The work of `serve` that nobody has asked for. It is the only one to drop the recording's past,
// so nothing goes before it has been counted, judged, saved if need be, and put in the history.
#pragma once

#include "host/output/serve/archive.h"
#include "host/output/serve/flight_recorder.h"
#include "host/output/serve/incident_watch.h"
#include "host/output/serve/metrics_page.h"

typedef struct {
    LiveRecording *live;
    Rolling *rolling;
    MetricsPage *page;
    FlightRecorder *recorder; // may be NULL
    void (*on_fault)(const char *text);
    IncidentWatch watch;
    Archive *archive; // may be NULL
    bool is_holding;  // on to a past that the history could not take
} Housekeeping;

// Call it first, on the thread that calls the next.
void housekeeping_start(Housekeeping *housekeeping);

// Call it after each detail period, away from the collector's thread.
void housekeeping_run(Housekeeping *housekeeping);

// The last of that work: it moves what lies before HORIZON_NS to the history.
void housekeeping_drop_past(Housekeeping *housekeeping, int64_t horizon_ns);

// Call it once the recording has been closed, to judge and save its end. Sync the writer after it.
void housekeeping_finish(Housekeeping *housekeeping);

// Frees its parts, of which any may be NULL.
void housekeeping_clear(Housekeeping *housekeeping);
