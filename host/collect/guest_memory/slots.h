// Where each VM's RAM lies in its VMM, as KVM itself has it. Any thread may ask.
#pragma once

#include "host/guests/memory/memory.h"

typedef struct SlotTable SlotTable;

SlotTable *slot_table_new(void);
SlotTable *slot_table_ref(SlotTable *table);
void slot_table_unref(SlotTable *table);

// One look serves all VMs, so the answer may be a moment old. GENERATION tells how old.
GuestMemory *slot_table_open_memory(SlotTable *table, pid_t host_pid, uint64_t *generation,
                                    GError **error);
