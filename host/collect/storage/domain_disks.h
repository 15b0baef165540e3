// Turns libvirt's readings of one VM's disks into rows, and says when the next is due. Times are on
// CLOCK_MONOTONIC.
#pragma once

#include "host/recording/writer.h"
#include "mapping/tenant_map.h"

// It starts as zeroes.
typedef struct {
    GHashTable *readings; // by target, the last that was recorded
    int64_t asked_ns;     // when the question was put that has no answer yet, or 0
    int64_t read_ns;
    int64_t used_ns; // of the last reading that showed a request, or else of the first
} DomainDisks;

void domain_disks_clear(DomainDisks *disks);

// A VM that is in use is due at once, and one that is idle the later, the longer it has been so.
int64_t domain_disks_due_ns(const DomainDisks *disks);

// Whether it was due before TIME_NS, and has not been asked since.
bool domain_disks_are_overdue(const DomainDisks *disks, int64_t time_ns);

void domain_disks_ask(DomainDisks *disks, TenantMap *map, const Tenant *vm);

// Records what the disks did between the last answer and the latest.
void domain_disks_record(DomainDisks *disks, const Tenant *vm, Writer *writer);
