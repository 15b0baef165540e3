// Reads the tenants' footprints in turn, a bounded number a second however many there are, and adds
// the rows of `footprint` and `node_memory`.
#pragma once

#include "host/collect/memory/fading.h"
#include "host/collect/memory/footprint.h"
#include "host/collect/source.h"

#define NOTABLE_PRESSURE 0.01

typedef struct Readings Readings;

// What is known of one tenant. Times are the recording's.
typedef struct {
    const Tenant *tenant;
    int64_t read_ns; // when it last had a turn, or -1
    Footprint footprint;
    bool has_footprint;
    bool is_new; // it came after the recording began
    Fading grown_bytes;
    Fading major_faults;
    double pressure; // as a share of the time between its last two readings
} TenantMemory;

Readings *readings_new(Collection *collection);
void readings_free(Readings *readings);

// Takes the first ones.
void readings_start(Readings *readings);

// NULL for the host, for virtprof itself, and for a tenant that is forgotten.
const TenantMemory *readings_find(const Readings *readings, TenantId tenant);

// Those of the tenants that have not gone (TenantMemory).
const GList *readings_list(const Readings *readings);

// Where a tenant is in the memory controller's hierarchy, as far as is known. Never NULL.
const char *tenant_memory_cgroup(const TenantMemory *memory);

// Lets a tenant whose memory is in motion go ahead of its turn.
void readings_hurry(Readings *readings, TenantId tenant);

// Each is called once an interval, in this order: for those tenants, and for the rest.
void readings_take_hurried(Readings *readings, const Tick *tick);
void readings_take_due(Readings *readings, const Tick *tick);
