// The guests whose memory --guest-memory lets us read. Reading may block, so it is done on other
// threads, a scan at a time for each guest. These calls are for the collector's thread.
#pragma once

#include "host/guests/memory/stacks.h"
#include "host/recording/rows.h"

typedef struct MemoryGuests MemoryGuests;

// The descriptor of the BPF map of GuestView.
int memory_guests_views(const MemoryGuests *guests);

// Gives the first search for kernels a moment to end, so that the first samples are walked too.
void memory_guests_await(MemoryGuests *guests);

void memory_guests_count_sample(MemoryGuests *guests, RowId tenant, bool was_walked);

typedef void GuestStackFunc(const GuestStack *stack, void *data);

// It takes over WALK. DONE is called exactly once: from this call, or from one of the next two.
void memory_guests_find_stack(MemoryGuests *guests, RowId tenant, GuestWalk *walk,
                              GuestStackFunc *done, void *data);

// Hands over what the threads have found, and starts the scans that are due.
void memory_guests_deliver(MemoryGuests *guests);

// Calls every DONE, waiting for results for as long as the scans get on.
void memory_guests_deliver_all(MemoryGuests *guests);
