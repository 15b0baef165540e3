// Says which limit a tenant's wait for quota was spent under, and who used that limit up.
//
// The ledger knows only that a thread was throttled. Each cgroup's cpu.stat counts what its own
// limit did, so the counters that moved, in, at and above the tenant's cgroup, tell which it was.
#pragma once

#include "host/collect/source.h"
#include "mapping/tenant_map.h"

typedef struct Throttles Throttles;

// One tenant's interval.
typedef struct {
    const Tenant *tenant;
    const UsageRow *roles;
    size_t role_count;
    int64_t cpu_ns;
    int64_t runnable_ns;
    int64_t quota_ns;
    const char *policy; // as affinity_read_policy() gives it
    bool has_new_limit; // set by throttles_add_rows()
} TenantUsage;

Throttles *throttles_new(Writer *writer, const Hierarchy *hierarchy, bool sees_all_threads);
void throttles_free(Throttles *throttles);

// Reads where the counters stand, so that earlier throttling is not taken for the next interval's.
void throttles_watch(Throttles *throttles, const Tenant *tenant);

// USAGES has every tenant that ran, since any of them may share a limit.
void throttles_add_rows(Throttles *throttles, TenantUsage *usages, size_t count, const Tick *tick);
