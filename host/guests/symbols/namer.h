// Resolves the requests about one guest, from the symbols of the boot that each belongs to. It
// blocks, and serves one thread.
#pragma once

#include "host/guests/access/guest_root.h"
#include "host/guests/symbols/request.h"

typedef struct GuestNamer GuestNamer;

// BORROWERS counts, atomically, the guests that use symbols which do not say whose they are.
GuestNamer *guest_namer_new(const GuestOptions *options, char **debug_dirs, const GuestSink *sink,
                            const int *borrowers);
void guest_namer_free(GuestNamer *namer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestNamer, guest_namer_free)

// Asks the guest which boot it is in. If that is a new one, it drops the old symbols and says so.
bool guest_namer_check_boot(GuestNamer *namer, GuestRoot *root);

// Gives kernel symbols, which take the place of any others; or with no TEXT, drops all.
bool guest_namer_set_kallsyms(GuestNamer *namer, GBytes *text, GError **error);
bool guest_namer_has_own_kallsyms(const GuestNamer *namer);

// Removes the requests of earlier boots, and returns their number.
unsigned guest_namer_drop_stale(GuestNamer *namer, GArray *requests);

// These take requests of the present boot. ROOT may be NULL. What has failed for good fails only
// once a boot.
bool guest_namer_resolve_kernel(GuestNamer *namer, GuestRoot *root, GArray *requests,
                                GError **error);
bool guest_namer_resolve_user(GuestNamer *namer, GuestRoot *root, GArray *requests, GError **error);
