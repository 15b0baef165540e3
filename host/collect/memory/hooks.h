// Loads and reads the BPF program that follows reclaim and unmaps.
#pragma once

#include "host/collect/bpf/maps.h"
#include "host/collect/memory/shared.h"
#include "host/collect/source.h"

typedef struct MemoryHooks MemoryHooks;

// It needs the ledger. Unmaps are followed only if KVM is loaded by now, and its types are known.
MemoryHooks *memory_hooks_new(const Collection *collection, GError **error);
void memory_hooks_free(MemoryHooks *hooks);

bool memory_hooks_follow_unmaps(const MemoryHooks *hooks);

// Each passes on what has been counted since the last call. FUNC may be NULL.
void memory_hooks_take_reclaims(MemoryHooks *hooks, MapEntryFunc *func, void *data);
void memory_hooks_take_unmaps(MemoryHooks *hooks, MapEntryFunc *func, void *data);
