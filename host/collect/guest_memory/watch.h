// Keeps the sampler's view of one guest true: finds its kernel, and notices when that kernel stops
// running, as at a reboot. A call may take seconds, and only one thread at a time may make any.
#pragma once

#include "host/collect/guest_memory/memslots.h"
#include "host/guests/memory/stacks.h"

typedef struct GuestWatch GuestWatch;

// VIEWS is the map of GuestView. A kernel counts as stopped if its clock stands still through
// STILL_LIMIT samples of the guest. Unless it UNWINDS_USERS, their stacks go by frame pointers.
GuestWatch *guest_watch_new(pid_t host_pid, MemslotTable *memslots, int views, unsigned still_limit,
                            bool unwinds_users);
void guest_watch_free(GuestWatch *watch);

// The guest's samples since the last examination.
typedef struct {
    unsigned samples;
    unsigned walks;
} GuestActivity;

// The caller frees what it is given.
typedef struct {
    bool has_lost_kernel;
    bool is_undecided; // kernels were found, but none has yet been seen to run
    GBytes *kallsyms;  // once the guest has been sampled, and again when it has loaded a module
    GArray *resources; // of GuestResource; now and then, while the guest runs
    GError *fault;
} GuestEvents;

void guest_watch_examine(GuestWatch *watch, GuestActivity activity, GuestEvents *events);

// See guest_stacks_find().
void guest_watch_find_stacks(GuestWatch *watch, UserUnwinder *unwinder, GuestSample *const *samples,
                             size_t count);
