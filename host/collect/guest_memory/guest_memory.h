// The guests whose memory --guest-memory lets us read. Reading may block, so it is done on other
// threads, a scan at a time for each guest. These calls are for the collector's thread.
#pragma once

#include "host/guests/memory/mappings.h"
#include "host/recording/rows.h"

typedef struct MemoryGuests MemoryGuests;

// The descriptor of the BPF map of GuestView.
int memory_guests_views(const MemoryGuests *guests);

// Gives the first search for kernels a moment to end, so that the first samples are walked too.
void memory_guests_await(MemoryGuests *guests);

void memory_guests_count_sample(MemoryGuests *guests, RowId tenant, bool was_walked);

// PLACES has one for each frame, or is NULL if they could not be looked for.
typedef void GuestPlacesFunc(const GuestPlace *places, void *data);

// WALK is copied. DONE is called exactly once: from this call, or from one of the next two.
void memory_guests_find_files(MemoryGuests *guests, RowId tenant, const GuestWalk *walk,
                              GuestPlacesFunc *done, void *data);

// Hands over what the threads have found, and starts the scans that are due.
void memory_guests_deliver(MemoryGuests *guests);

// Calls every DONE, waiting up to WAIT_US for results.
void memory_guests_deliver_all(MemoryGuests *guests, int64_t wait_us);
