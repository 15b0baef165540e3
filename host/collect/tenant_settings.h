// Records where a tenant and its vCPUs may run, and their CPU limits.
#pragma once

#include "host/recording/writer.h"
#include "mapping/tenant_map.h"

// What has no thread any more keeps the settings that it had.
void tenant_settings_put(Writer *writer, const Hierarchy *hierarchy, const Tenant *tenant);
