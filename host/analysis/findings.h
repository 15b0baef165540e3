// The `findings` view: what is wrong, the figures behind it, and what to do, worst first.
//
// Its columns are code, severity, tenant, tenant_key, finding, evidence, advice, command,
// impact_fraction, culprit and culprit_key. The advice ends with the command, where there is one.
// Any of the text may hold a tenant's own bytes.
#pragma once

#include "host/analysis/analysis.h"

Table *findings_compute(Analysis *analysis, GError **error);

// Only the code and tenant of the critical ones, in no order. It spares the cost of their words.
Table *findings_list_critical(Analysis *analysis, GError **error);

// The one line for when there are none. It does not vouch for what was not measured.
const char *findings_verdict(Analysis *analysis);

// One line on the steal of a host that is itself a guest, from 1% of its time; else NULL.
char *findings_host_steal(Analysis *analysis);
