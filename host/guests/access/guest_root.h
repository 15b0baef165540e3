// A guest's root, reached in whichever way the options give for it.
#pragma once

#include "host/guests/access/files.h"
#include "host/guests/access/identity.h"
#include "host/guests/access/ssh.h"

typedef struct GuestRoot GuestRoot;

// Whether the options may hold a root for the guest. It touches no file.
bool guest_root_is_offered(const GuestOptions *options, const GuestIdentity *identity);

// Whether a login is to be made, and only libvirt could say where.
bool guest_root_lacks_address(const GuestOptions *options, const GuestIdentity *identity);

// Whether the root is reached by a login, and so ends with the guest.
bool guest_root_needs_login(const GuestOptions *options, const GuestIdentity *identity);

// For a guest whose root is offered. It blocks, until CANCEL_FD can be read at the latest. The root
// must be closed by the thread that opened it, since its children end with that thread.
GuestRoot *guest_root_open(const GuestOptions *options, const GuestIdentity *identity,
                           int cancel_fd, GError **error);
void guest_root_close(GuestRoot *root);

// For the thread that opened it.
GuestFiles *guest_root_files(GuestRoot *root);

// Why it can no longer be read, as that thread or another has found; or NULL.
const GError *guest_root_fault(GuestRoot *root);

// Whether it is the one bare root of --guestmount, which does not say whose it is.
bool guest_root_is_bare(const GuestRoot *root);

typedef struct {
    char *id;           // NULL if unknown
    int64_t started_us; // as g_get_real_time() has it; 0 if unknown, as in a copy of a root
} GuestBoot;

GuestBoot guest_root_read_boot(GuestRoot *root);

// Other threads hold a reference, and read through files of their own. Once the root is closed, a
// login's files give only faults.
GuestRoot *guest_root_ref(GuestRoot *root);
void guest_root_unref(GuestRoot *root);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestRoot, guest_root_unref)
GuestFiles *guest_root_read(GuestRoot *root, int cancel_fd, GError **error);
void guest_root_set_fault(GuestRoot *root, const GError *fault);

// Starts virtprof-guest over ssh, and sets OUTPUT_FD. It gives NULL if there is no login or no
// helper.
Ssh *guest_root_start_helper(GuestRoot *root, GuestFiles *files, int *output_fd);

// When to read from a guest again, after work that began at START_US. The rest grows with the work,
// so that a slow guest is left mostly in peace.
int64_t guest_rest_until_us(int64_t start_us, int64_t least_s, int64_t most_s);
