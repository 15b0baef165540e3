// The part of the tenant map that follows cgroups, and the tenants that they stand for.
#pragma once

#include "mapping/cgroup_path.h"
#include "mapping/registry.h"

typedef struct CgroupTenants CgroupTenants;

CgroupTenants *cgroup_tenants_new(Registry *registry, const Hierarchy *hierarchy, const char *root);
void cgroup_tenants_free(CgroupTenants *cgroups);

// These do the work of the tenant_map functions of like names.
Tenant *cgroup_tenants_find_id(CgroupTenants *cgroups, uint64_t cgroup_id);
Tenant *cgroup_tenants_find_path(CgroupTenants *cgroups, const char *path);
void cgroup_tenants_add(CgroupTenants *cgroups, uint64_t cgroup_id, const char *path);
void cgroup_tenants_remove(CgroupTenants *cgroups, uint64_t cgroup_id);
void cgroup_tenants_scan(CgroupTenants *cgroups);
void cgroup_tenants_refresh(CgroupTenants *cgroups);
void cgroup_tenants_await_names(CgroupTenants *cgroups, int timeout_ms);

// The path of a cgroup, even a removed one, or NULL.
const char *cgroup_tenants_path_of(CgroupTenants *cgroups, uint64_t cgroup_id);

// The tenant that has the cgroup TOP as its own, if there is one yet; and a way to make it so.
Tenant *cgroup_tenants_peek(const CgroupTenants *cgroups, const char *top);
void cgroup_tenants_assign(CgroupTenants *cgroups, const char *top, const Tenant *tenant);

// Ends the tenant if its cgroup has gone unannounced.
void cgroup_tenants_check(CgroupTenants *cgroups, Tenant *tenant);
