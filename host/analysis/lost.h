// The time that tenants lost, by cause: their waits for a CPU, and what blocked them.
#pragma once

#include "host/analysis/analysis.h"

// In SQL, whether blocked time is lost. A VM's other threads are mostly idle, and so lose nothing
// when they stop with its vCPUs.
#define LOSING_ROLE "role IN ('vcpu', 'task')"

// One SELECT over `shown`, of tenant, tenant_key, role, cause, culprit, culprit_key and lost_ns.
// Rows are in no order, and several may differ only in lost_ns. Free it.
char *lost_select(void);

// Makes that the table `lost`, for further queries.
bool lost_define(Analysis *analysis, GError **error);
