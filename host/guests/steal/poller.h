// Gets a guest's own figures through its root, about once a second. It starts the helper over ssh
// where there is one, and else reads the same files itself. The guest's symbols are read through
// the same login, but by another thread and child, so neither waits for the other.
#pragma once

#include "guest/reading.h"
#include "host/guests/access/guest_root.h"
#include "host/recording/rows.h"

typedef struct StealPoller StealPoller;

// Called on the main context, with a reading or else a descriptor of the helper's output to own.
typedef void StealPollFunc(RowId tenant, const Reading *reading, int helper_fd, void *data);

StealPoller *steal_poller_new(StealPollFunc *deliver, void *data);
void steal_poller_free(StealPoller *poller);

// Starts a poll, unless one is under way or the last was too recent. With no ROOT, it lets go of
// the one that the guest had.
void steal_poller_poll(StealPoller *poller, RowId tenant, GuestRoot *root);
