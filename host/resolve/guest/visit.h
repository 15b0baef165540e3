// A thread that looks after one guest: it reaches its root, keeps track of its boots, and answers
// the questions put to it. Whatever goes wrong there stays there, and gives one warning.
#pragma once

#include "host/resolve/guest/question.h"
#include "host/resolve/guest/root.h"

// Called on a guest's thread about once a second while collecting, whenever its root is in reach
// and is known to be its own.
typedef void GuestWatchFunc(RowId tenant, GuestRoot *root, void *data);

typedef struct {
    const GuestOptions *options; // may be NULL
    char **debug_dirs;
    bool is_live;    // the samples are being taken now
    bool is_endless; // names cannot wait for the end
    // Unless live: when the first sample was taken, as g_get_real_time() has it, or 0 if that is
    // not known. A guest that has booted since is not named.
    int64_t start_us;
    void (*show_progress)(const char *text); // may be NULL
    GuestWatchFunc *watch;                   // may be NULL
    void *watch_data;
} GuestNamesSettings;

// What the visits to all guests share.
typedef struct {
    GuestNamesSettings settings;
    GuestSink sink;
    GAsyncQueue *turns; // a login or a naming takes one of these, and puts it back
    int borrowers;      // how many guests use symbols that do not say whose they are; atomic
} GuestCommons;

typedef struct GuestVisit GuestVisit;

// The calls belong to one thread, and only freeing waits, briefly. COMMONS must outlive the visit.
GuestVisit *guest_visit_new(GuestCommons *commons, RowId tenant);
void guest_visit_free(GuestVisit *visit);

// Drops what is left to do. It does not wait.
void guest_visit_cancel(GuestVisit *visit);

void guest_visit_identify(GuestVisit *visit, const GuestIdentity *identity);
GuestIdentity guest_visit_identity(const GuestVisit *visit);

// The question is copied.
void guest_visit_ask(GuestVisit *visit, const GuestQuestion *question);
void guest_visit_set_kallsyms(GuestVisit *visit, GBytes *text);

// Whether a reboot has come to light since the last call.
bool guest_visit_take_reboot(GuestVisit *visit);

// Asks for the last answers. If the guest IS_GONE, they are those that need nothing from it.
void guest_visit_finish(GuestVisit *visit, bool is_gone);
bool guest_visit_is_done(GuestVisit *visit);
