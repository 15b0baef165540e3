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
    GUEST_FINISHING, // the last results are wanted
    GUEST_GONE,      // the same, but the guest is no more
    GUEST_CANCELLED, // nothing is wanted
    GUEST_DONE,
} GuestPhase;

typedef struct SessionQueue SessionQueue;

// One that IS_BOUNDED drops its oldest requests when too many wait.
SessionQueue *session_queue_new(bool is_bounded);
void session_queue_free(SessionQueue *queue);

// Both copy, as guest_identity_copy() does.
void session_queue_set_identity(SessionQueue *queue, const GuestIdentity *identity);
void session_queue_get_identity(SessionQueue *queue, GuestIdentity *identity);

// The root, while it is in reach and known to be this guest's; else NULL. Both take a reference.
void session_queue_set_root(SessionQueue *queue, GuestRoot *root);
GuestRoot *session_queue_get_root(SessionQueue *queue);

void session_queue_add_request(SessionQueue *queue, const SymbolRequest *request);
bool session_queue_has_requests(SessionQueue *queue, GuestSpace space);
GArray *session_queue_take_requests(SessionQueue *queue, GuestSpace space);

// See guest_names_set_kallsyms(). Taking returns false if nothing has been set since the last time.
void session_queue_set_kallsyms(SessionQueue *queue, GBytes *text);
bool session_queue_take_kallsyms(SessionQueue *queue, GBytes **text);

// Symbols go out of date at a reboot, or when others take their place. An address that has been
// requested may then mean something else.
void session_queue_note_outdated(SessionQueue *queue);
bool session_queue_take_outdated(SessionQueue *queue);

// The names of the guest's devices are wanted.
void session_queue_want_resources(SessionQueue *queue);
bool session_queue_take_resources_wanted(SessionQueue *queue);

void session_queue_advance(SessionQueue *queue, GuestPhase phase);

// The phase, once collecting is over or g_get_monotonic_time() has passed UNTIL_US, which may be 0.
GuestPhase session_queue_await(SessionQueue *queue, int64_t until_us);
