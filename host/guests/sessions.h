// The sessions with all guests, by tenant. The calls belong to one thread.
#pragma once

#include "host/guests/session.h"

typedef struct GuestSessions GuestSessions;

GuestSessions *guest_sessions_new(const GuestNamesSettings *settings, const GuestSink *sink);
void guest_sessions_free(GuestSessions *sessions);

// Makes the session if there is none. SESSIONS owns it.
GuestSession *guest_sessions_get(GuestSessions *sessions, RowId tenant);
void guest_sessions_identify(GuestSessions *sessions, RowId tenant, const GuestIdentity *identity);

// Frees the tenant's session if it is done, and tells whether there is none now.
bool guest_sessions_release(GuestSessions *sessions, RowId tenant);

// Waits for the last results, and warns of options that fit no guest.
void guest_sessions_finish(GuestSessions *sessions);
