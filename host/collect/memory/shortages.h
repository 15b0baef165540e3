// Remembers where memory has been reclaimed of late, and for whom. From that it tells why a tenant
// is short of memory, and who is to blame.
#pragma once

#include "host/collect/memory/culprits.h"
#include "host/collect/memory/readings.h"

typedef struct Shortages Shortages;

typedef struct {
    const char *cause;  // own-limit, shared-limit or host; NULL if nothing explains it
    const char *cgroup; // of the limit; valid until shortages_advance()
    MemoryCulprits culprits;
} Shortage;

Shortages *shortages_new(const Readings *readings, Writer *writer);
void shortages_free(Shortages *shortages);

// A limit is known by the id of its memory cgroup, and 0 is the host's memory. ALLOCATOR may be 0.
// COUNT is how often it found memory short.
void shortages_add_reclaim(Shortages *shortages, uint64_t limit, TenantId allocator, Figure count,
                           Figure bytes);

// Says that reclaim for that limit has taken pages from a VM.
void shortages_add_victim(Shortages *shortages, uint64_t limit, TenantId vm);

// Ends an interval, and adds the rows of `reclaim`.
void shortages_advance(Shortages *shortages, int64_t now_ns);

// For the shortage that most likely holds the victim up, or for a given one.
Shortage shortages_explain(Shortages *shortages, TenantId victim);
Shortage shortages_explain_at(Shortages *shortages, TenantId victim, uint64_t limit);
