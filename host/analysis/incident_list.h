// The `incidents` view: what went wrong in the window and when, oldest first.
//
// Its columns are start_ns, end_ns, duration_ns, severity, code, tenant, tenant_key, culprit,
// culprit_key, lost_fraction and finding. Where `serve` logged them as it went, that log is read.
// Elsewhere, as at the end of a run whose log lags, they are the findings that are no notes. So the
// window moves for a while.
#pragma once

#include "host/analysis/analysis.h"

Table *incident_list(Analysis *analysis, GError **error);

// Whether `serve` logged any. The figures that showed them may have been thinned since.
bool incident_list_has_logged(Analysis *analysis);

// These also read a row of the `findings` view.
Span incident_span(const Table *incidents, size_t row);
bool incident_is_critical(const Table *incidents, size_t row);

// Whether it is only what virtprof's own start cost others, in a run that began at RUN_START_NS.
bool incident_is_our_start(Analysis *analysis, const Table *incidents, size_t row,
                           int64_t run_start_ns);

// Whether one of OTHERS overlaps it, and has the same code and the same text in COLUMN.
bool incident_is_among(const Table *others, const Table *incidents, size_t row, const char *column);

// The COUNT worst, still oldest first. The victims of one event count once, by their worst.
Table *incident_list_worst(const Table *incidents, size_t count);
