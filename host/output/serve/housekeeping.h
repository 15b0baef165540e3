// The work of `serve` that nobody has asked for. It is the only one to drop the recording's past,
// so nothing goes before it has been counted, judged and, if need be, saved.
#pragma once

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
} Housekeeping;

// Call it after each interval, away from the collector's thread.
void housekeeping_run(Housekeeping *housekeeping);

// Call it once the recording has been closed, to judge and save its end.
void housekeeping_finish(Housekeeping *housekeeping);
