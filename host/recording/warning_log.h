// The writer's side of the `warning` table: which warnings are new, and for how long each holds.
// The caller serializes all calls.
#pragma once

#include "host/recording/store.h"

typedef struct WarningLog WarningLog;

typedef struct {
    const char *text;
    bool lasts;   // beyond the interval in which it is given
    RowId tenant; // with whose end a lasting one ends, if any
} Warning;

typedef enum {
    WARNING_NEW,
    WARNING_REPEATED,
    WARNING_DROPPED, // there have been too many different ones lately
} WarningFate;

// STORE must outlive its use.
WarningLog *warning_log_new(Store *store);
void warning_log_free(WarningLog *log);

// Stores WARNING as given in the interval that began at START_NS.
WarningFate warning_log_add(WarningLog *log, Warning warning, int64_t start_ns);

// Call it at the end of each interval, with the time at which that began.
void warning_log_end_interval(WarningLog *log, int64_t start_ns);
