// When the flight recorder saves: at a critical finding that it has not saved lately.
#pragma once

#include "host/analysis/analysis.h"

#define MIN_LOOK_NS (9 * NS_PER_S)      // the shortest window that we judge
#define MAX_LOOK_GAP_NS (30 * NS_PER_S) // however costly judging is

typedef struct {
    int64_t looked_ns; // up to here
    int64_t next_look_ns;
    int64_t next_save_ns;
    GHashTable *repeats; // when each finding may be saved again, by its code and tenant
} FlightTrigger;

FlightTrigger flight_trigger_make(void);
void flight_trigger_clear(FlightTrigger *trigger);

// Whether to look, now that the recording reaches END_NS, and may lose what is before HORIZON_NS.
bool flight_trigger_is_due(const FlightTrigger *trigger, int64_t end_ns, int64_t horizon_ns);

// Judges what is new in RECORDING from START_NS on, and leaves that as its window. The table has
// one row, the finding to save, or none.
Table *flight_trigger_look(FlightTrigger *trigger, Recording *recording, int64_t start_ns,
                           GError **error);
