// The `findings` view: what went wrong and when, the figures behind it, and what to do, worst
// first.
//
// Its columns are code, severity, tenant, tenant_key, finding, evidence, advice, command,
// impact_fraction, culprit, culprit_key, start_ns, end_ns and covers. The advice ends with the
// command, where there is one. Any of the text may hold a tenant's own bytes.
//
// Incidents are judged by narrowing the recording's window for a while, so no statement may be
// running. A few seconds before the window are read too, to see whose demand rose.
#pragma once

#include "host/analysis/verdict.h"

#define LONG_STALL_NS (NS_PER_S / 10) // `stall_ms` of finding_thresholds.sql

Table *findings_compute(Analysis *analysis, GError **error);

// Those that are no notes, which spares the cost of these. Their words leave out their times,
// and a further column, lost_fraction, is the impact between those times and not over the window.
Table *findings_list_faults(Analysis *analysis, GError **error);

// Whether a row is critical, or holds a long stall.
bool findings_is_grave(const Table *findings, size_t row);
