// What passes between the collecting thread and a guest's own. Either may make any of these calls.
#pragma once

#include "host/guests/access/guest_root.h"
#include "host/guests/symbols/request.h"

typedef enum {
    GUEST_KERNEL,
    GUEST_USER,
    GUEST_SPACE_COUNT,
} GuestSpace;

// A guest only moves on to later phases.
typedef enum {
    GUEST_COLLECTING,
    GUEST_FINISHING, // the last answers are wanted
    GUEST_GONE,      // the same, but the guest is no more
    GUEST_CANCELLED, // nothing is wanted
    GUEST_DONE,
} GuestPhase;

typedef struct GuestInbox GuestInbox;

// One that IS_BOUNDED drops its oldest questions when too many wait.
GuestInbox *guest_inbox_new(bool is_bounded);
void guest_inbox_free(GuestInbox *inbox);

// Both copy, as guest_identity_copy() does.
void guest_inbox_set_identity(GuestInbox *inbox, const GuestIdentity *identity);
void guest_inbox_get_identity(GuestInbox *inbox, GuestIdentity *identity);

// The root, while it is in reach and known to be this guest's; else NULL. Both take a reference.
void guest_inbox_set_root(GuestInbox *inbox, GuestRoot *root);
GuestRoot *guest_inbox_get_root(GuestInbox *inbox);

void guest_inbox_ask(GuestInbox *inbox, const GuestQuestion *question);
bool guest_inbox_has_questions(GuestInbox *inbox, GuestSpace space);
GArray *guest_inbox_take_questions(GuestInbox *inbox, GuestSpace space);

// See guest_names_set_kallsyms(). Taking returns false if nothing has been set since the last time.
void guest_inbox_set_kallsyms(GuestInbox *inbox, GBytes *text);
bool guest_inbox_take_kallsyms(GuestInbox *inbox, GBytes **text);

// Symbols go out of date at a reboot, or when others take their place. An address that has been
// asked about may then mean something else.
void guest_inbox_note_outdated(GuestInbox *inbox);
bool guest_inbox_take_outdated(GuestInbox *inbox);

void guest_inbox_advance(GuestInbox *inbox, GuestPhase phase);

// The phase, once collecting is over or g_get_monotonic_time() has passed UNTIL_US, which may be 0.
GuestPhase guest_inbox_await(GuestInbox *inbox, int64_t until_us);
