// The visits to all guests, by tenant. The calls belong to one thread.
#pragma once

#include "host/guests/session.h"

typedef struct GuestCrew GuestCrew;

GuestCrew *guest_crew_new(const GuestNamesSettings *settings, const GuestSink *sink);
void guest_crew_free(GuestCrew *crew);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestCrew, guest_crew_free)

// Makes the visit if there is none. The crew owns it.
GuestVisit *guest_crew_visit(GuestCrew *crew, RowId tenant);
void guest_crew_identify(GuestCrew *crew, RowId tenant, const GuestIdentity *identity);

// Frees the tenant's visit if it is done, and tells whether there is none now.
bool guest_crew_release(GuestCrew *crew, RowId tenant);

// Waits for the last answers, and warns of options that fit no guest.
void guest_crew_finish(GuestCrew *crew);
