// Sets a guest's own readings beside the wait that the host counts for its vCPUs.
//
// The guest reads its counters when it gets to, not at our ticks. So the host's counters are read
// as each reading arrives, and the two sides cover the same span.
#pragma once

#include "guest/reading.h"
#include "host/recording/writer.h"
#include "mapping/tenant.h"

typedef struct GuestAccount GuestAccount;

GuestAccount *guest_account_new(void);
void guest_account_free(GuestAccount *account);

// Adds the row for what has happened since the last reading.
void guest_account_add(GuestAccount *account, const Tenant *vm, const Reading *reading,
                       Writer *writer);
