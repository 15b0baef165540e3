// A guest's root, reached in whichever way the options give for it.
#pragma once

#include "host/resolve/guest/files.h"
#include "host/resolve/guest/identity.h"
#include "host/resolve/guest_options.h"

typedef struct GuestRoot GuestRoot;

// Whether the options may hold a root for the guest. It touches no file.
bool guest_root_is_offered(const GuestOptions *options, const GuestIdentity *identity);

// Whether a login is to be made, and only libvirt could say where.
bool guest_root_lacks_address(const GuestOptions *options, const GuestIdentity *identity);

// Whether the root is reached by a login, and so ends with the guest.
bool guest_root_needs_login(const GuestOptions *options, const GuestIdentity *identity);

// For a guest whose root is offered. It blocks, until CANCEL_FD can be read at the latest. The root
// must be freed by the thread that opened it, since its children end with that thread.
GuestRoot *guest_root_open(const GuestOptions *options, const GuestIdentity *identity,
                           int cancel_fd, GError **error);
void guest_root_free(GuestRoot *root);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestRoot, guest_root_free)

GuestFiles *guest_root_files(GuestRoot *root);

// Whether it is the one bare root of --guestmount, which does not say whose it is.
bool guest_root_is_bare(const GuestRoot *root);

// Starts virtprof-guest over ssh, and gives a descriptor of its output. It gives -1 if there is no
// login or no helper, and on every call but the first.
int guest_root_start_helper(GuestRoot *root);

typedef struct {
    char *id;           // NULL if unknown
    int64_t started_us; // as g_get_real_time() has it; 0 if unknown, as in a copy of a root
} GuestBoot;

GuestBoot guest_root_read_boot(GuestRoot *root);
