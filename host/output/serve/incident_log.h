// Keeps the live recording's `incident` table: one row for each fault, however many looks it spans.
#pragma once

#include "host/analysis/analysis.h"
#include "host/recording/writer.h"

typedef struct IncidentLog IncidentLog;

// WRITER must outlive it.
IncidentLog *incident_log_new(Writer *writer);
void incident_log_free(IncidentLog *log);

// FAULTS are the rows of the `findings` view that one look found in the window of ANALYSIS.
void incident_log_add(IncidentLog *log, Analysis *analysis, const Table *faults);
