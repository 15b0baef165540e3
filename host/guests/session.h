// Looks after one guest, on a thread that starts once there is a way to name anything in it.
// The calls belong to one thread, and only freeing waits, briefly.
#pragma once

#include "host/guests/session_thread.h"

typedef struct GuestSession GuestSession;

// CONTEXT must outlive the session.
GuestSession *guest_session_new(SessionContext *context, RowId tenant);
void guest_session_free(GuestSession *session);

// For adding requests, and hearing that results are out of date. The session owns it.
SessionQueue *guest_session_queue(GuestSession *session);

void guest_session_identify(GuestSession *session, const GuestIdentity *identity);
GuestIdentity guest_session_identity(const GuestSession *session);
void guest_session_set_kallsyms(GuestSession *session, GBytes *text);

// PHASE is one of those between collecting and done.
void guest_session_end(GuestSession *session, GuestPhase phase);
bool guest_session_is_done(GuestSession *session);
