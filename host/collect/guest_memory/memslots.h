// Where each VM's RAM lies in its VMM, as KVM itself has it. Any thread may ask.
#pragma once

#include "host/guests/memory/memory.h"

typedef struct MemslotTable MemslotTable;

MemslotTable *memslot_table_new(void);
MemslotTable *memslot_table_ref(MemslotTable *table);
void memslot_table_unref(MemslotTable *table);

// One look serves all VMs, so the answer may be a moment old. GENERATION tells how old.
GuestMemory *memslot_table_open_memory(MemslotTable *table, pid_t host_pid, uint64_t *generation,
                                       GError **error);
