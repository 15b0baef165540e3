// The part of the tenant map that joins what libvirt says of a tenant's state with what a look at
// the tenant shows, and remembers the last changes.
#pragma once

#include "mapping/registry.h"

typedef struct TenantStates TenantStates;

// PROC must outlive it.
TenantStates *tenant_states_new(Registry *registry, const Hierarchy *hierarchy, const char *proc);
void tenant_states_free(TenantStates *states);

// What libvirt says. A balloon that shrinks has moved by fewer than 0 BYTES.
void tenant_states_set_libvirts(TenantStates *states, const Tenant *vm, TenantState state,
                                int64_t time_ns);
void tenant_states_move_balloon(TenantStates *states, const Tenant *vm, int64_t bytes,
                                int64_t time_ns);
void tenant_states_lose_libvirt(TenantStates *states, const Tenant *vm);

// These do the work of the tenant_map functions of like names.
void tenant_states_look(TenantStates *states, const Tenant *tenant, const StateClues *clues);
TenantState tenant_states_get(TenantStates *states, const Tenant *tenant);
TenantState tenant_states_during(TenantStates *states, const Tenant *tenant, int64_t from_ns,
                                 int64_t to_ns);
void tenant_states_take(TenantStates *states, int64_t from_ns, int64_t to_ns, StateFunc *func,
                        void *data);
