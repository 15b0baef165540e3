// Which incidents the flight recorder saves. Two are alike if they have the same code, tenant and
// culprit, and only one that is alike can stand in another's way.
#pragma once

#include "host/analysis/analysis.h"

typedef struct FlightTrigger FlightTrigger;

FlightTrigger *flight_trigger_new(void);
void flight_trigger_free(FlightTrigger *trigger);

// Gives those of the INCIDENTS in the window of RECORDING that are to be saved, and takes it that
// they will be.
Table *flight_trigger_take_news(FlightTrigger *trigger, Recording *recording,
                                const Table *incidents);
