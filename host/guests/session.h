// Looks after one guest, on a thread that starts once there is a way to name anything in it.
// The calls belong to one thread, and only freeing waits, briefly.
#pragma once

#include "host/guests/session_thread.h"

typedef struct GuestVisit GuestVisit;

// COMMONS must outlive the visit.
GuestVisit *guest_visit_new(GuestCommons *commons, RowId tenant);
void guest_visit_free(GuestVisit *visit);

// For putting questions, and hearing that answers are out of date. The visit owns it.
GuestInbox *guest_visit_inbox(GuestVisit *visit);

void guest_visit_identify(GuestVisit *visit, const GuestIdentity *identity);
GuestIdentity guest_visit_identity(const GuestVisit *visit);
void guest_visit_set_kallsyms(GuestVisit *visit, GBytes *text);

// PHASE is one of those between collecting and done.
void guest_visit_end(GuestVisit *visit, GuestPhase phase);
bool guest_visit_is_done(GuestVisit *visit);
