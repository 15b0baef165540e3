// Keeps a guest's root within reach: it opens the root, notices when it is lost, and says when to
// try again. It blocks, and serves one thread.
#pragma once

#include "host/guests/access/guest_root.h"

typedef struct {
    const GuestOptions *options;
    int cancel_fd;
    GuestRoot *root;  // NULL while it is out of reach
    GError *fault;    // why it is
    bool has_no_root; // the options give none for this guest
    int64_t opened_us;
    int64_t retry_us;
    int64_t retry_delay_s;
} GuestConnection;

void guest_connection_clear(GuestConnection *connection);

void guest_connection_open(GuestConnection *connection, const GuestIdentity *identity);

// Lets go of the root if reading it has failed, on any thread. Returns whether there is one.
bool guest_connection_check(GuestConnection *connection);

// Whether it is time to open the root again.
bool guest_connection_is_due(const GuestConnection *connection);

// The same, for a last try. Only a guest that has just refused us or kept us waiting is spared it.
bool guest_connection_is_worth_last_try(const GuestConnection *connection);

// Whether the fault is a refusal, or with OR_LASTING, has outlived several tries.
bool guest_connection_has_failed(const GuestConnection *connection, bool or_lasting);
