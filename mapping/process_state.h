// What /proc and the cgroups show of a tenant's state just now, with no help from its runtime.
#pragma once

#include "mapping/hierarchy.h"
#include "mapping/tenant.h"
#include "mapping/tenant_state.h"

TenantState process_state_read(const char *proc, const Hierarchy *hierarchy, const Tenant *tenant);
