// The tables of `list` and `which`: tenants as they are now, and their threads.
#pragma once

#include "host/analysis/table.h"
#include "mapping/tenant_map.h"

// Every tenant that has a thread now, under its best name.
TenantMap *tenant_table_map_host(GError **error);

Table *tenant_table_new(const char *view, bool with_threads);

// For a table without threads, which has the states that were looked at.
void tenant_table_look_at_states(TenantMap *map, const GPtrArray *tenants);
void tenant_table_add(Table *table, TenantMap *map, const Tenant *tenant);

// For a table with threads. It adds nothing if the thread has gone.
bool tenant_table_add_thread(Table *table, TenantMap *map, pid_t host_tid);

// The same for a vCPU that no thread is known to run, and for what a cgroup's path alone says.
void tenant_table_add_vcpu(Table *table, const TenantMap *map, const Tenant *vm, const Vcpu *vcpu);
void tenant_table_add_cgroup(Table *table, const char *path);
