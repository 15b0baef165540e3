// The time that tenants lost, by cause: their waits for a CPU, and what blocked them.
#pragma once

#include "host/analysis/analysis.h"

// One SELECT over `shown`, of tenant, tenant_key, role, cause, culprit, culprit_key and lost_ns.
// Rows are in no order, and several may differ only in lost_ns. Free it.
char *lost_select(void);

// Makes that the table `lost`, for further queries.
bool lost_define(Analysis *analysis, GError **error);
