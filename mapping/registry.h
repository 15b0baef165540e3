// The tenants themselves: it gives them ids, tells watchers of their lives, and frees them a while
// after they have gone. This header and those that include it are private to the tenant map.
#pragma once

#include "mapping/tenant_map.h"

// How many refreshes the map remembers what has gone, for figures that are still on their way.
enum {
    REFRESHES_REMEMBERED = 60
};

typedef struct Registry Registry;

// It starts with the host.
Registry *registry_new(void);
void registry_free(Registry *registry);

Tenant *registry_get(const Registry *registry, TenantId id);
GPtrArray *registry_list(const Registry *registry);

// The next tenant that has not gone after the id AFTER, or NULL.
Tenant *registry_next(const Registry *registry, TenantId after);

// Takes over what the draft points at. A VM's arrays are made if it has none.
Tenant *registry_add(Registry *registry, const Tenant *draft);
void registry_changed(Registry *registry, const Tenant *tenant);

// Does nothing to one that has already gone.
void registry_end(Registry *registry, Tenant *tenant);

// Counts one refresh, and forgets those that have been gone for long.
void registry_age(Registry *registry);

void registry_watch(Registry *registry, TenantFunc *func, void *data);
void registry_unwatch(Registry *registry, TenantFunc *func, void *data);
