// Searches for the containers' names that cannot be had at once: those in a user's home, which may
// be on a file server that hangs, and those that only a container's monitor can lead to. Each
// user's searches run one at a time, so one user holds up no other, and never the map.
#pragma once

#include "mapping/cgroup_path.h"
#include "mapping/registry.h"

typedef struct NameSearches NameSearches;

NameSearches *name_searches_new(Registry *registry, const Hierarchy *hierarchy, const char *root);

// Searches that hang are left behind.
void name_searches_free(NameSearches *searches);

void name_searches_start(NameSearches *searches, const Tenant *container, const CgroupOwner *owner);

// Renames the tenants whose names have been found. It waits up to TIMEOUT_MS for the rest,
// and if it may wait, it tries all of them again first.
void name_searches_apply(NameSearches *searches, int timeout_ms);
