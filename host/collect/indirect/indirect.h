// The work that the host's kernel does on a tenant's behalf, outside the tenant's own threads. This
// source sums it by tenant, and tells the ledger for whom a kernel thread was working when it kept
// others waiting. Those who see such work find the source in Collection.indirect.
#pragma once

#include "host/collect/indirect/shared.h"
#include "host/recording/rows.h"

typedef struct Indirect Indirect;

typedef struct {
    RowId client;
    WorkKind kind;
    Slot thread; // that did it, or that was interrupted for it
    int64_t cpu_ns;
    NameId interface; // for a softirq, these two as in PacketBlameRow
    NameId path;
} IndirectWork;

// Call it in read(), or in the ledger's before_reuse().
void indirect_add(Indirect *indirect, const IndirectWork *work);
