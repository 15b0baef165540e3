// Tells whose a thread is from what the kernel saved of it, so the thread need not live any more.
#pragma once

#include "host/collect/ledger/shared.h"
#include "host/ledger/owner.h"
#include "mapping/tenant_map.h"

typedef struct Owners Owners;

Owners *owners_new(TenantMap *tenants);
void owners_free(Owners *owners);

// The answer may change as the map learns more, as when a process turns out to be a VM.
Owner owners_find(Owners *owners, Slot slot, const Identity *identity);

void owners_forget(Owners *owners, Slot slot);
