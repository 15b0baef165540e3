// What the operator has told us about reaching into guests. All zeros means nothing.
#pragma once

#include <glib.h>
#include <stdbool.h>

#define GUEST_ERROR (g_quark_from_static_string("virtprof-guest"))

enum {
    GUEST_ERROR_FAILED,
    GUEST_ERROR_LOST,    // the guest is out of reach, for now
    GUEST_ERROR_SILENT,  // it has kept us waiting in vain
    GUEST_ERROR_REFUSED, // trying again soon would not help
    GUEST_ERROR_ABSENT,  // --guestmount has no root for this guest
    GUEST_ERROR_CHANGED, // a file is not known to be the one that was sampled
};

// GLOB=USER[@HOST[:PORT]]
typedef struct {
    char *glob;
    char *user;
    char *host;    // NULL to ask libvirt
    unsigned port; // 0 for ssh's own choice
} GuestLogin;

// NAME=PATH
typedef struct {
    char *name;
    char *path;
} GuestPath;

typedef struct GuestOptions {
    GSList *logins;      // --guest-ssh: GuestLogin, in the order given
    GSList *roots;       // --guest-root: GuestPath
    GSList *memory;      // --guest-memory: globs
    char *mount;         // --guestmount
    char *kallsyms;      // --guestkallsyms; with the next two, for guests that have no root
    char *modules;       // --guestmodules
    char *vmlinux;       // --guestvmlinux
    GSList *serials;     // --guest-serial: GuestPath, the host's end of a virtio-serial port
    unsigned vsock_port; // --guest-vsock; with 0 nothing listens
} GuestOptions;

void guest_options_clear(GuestOptions *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GuestOptions, guest_options_clear)

bool guest_options_add_login(GuestOptions *options, const char *text, GError **error);

// Parses NAME=PATH, and appends it to one of the lists of GuestPath. A name may come only once.
bool guest_paths_add(GSList **paths, const char *text, GError **error);
const char *guest_paths_find(const GSList *paths, const char *name);

// A name matches itself, whatever characters it holds.
bool guest_glob_matches(const char *glob, const char *name);

// The functions from here on take NULL for no options.

// Whether any option gives a guest's files, so that there may be something to name.
bool guest_options_give_files(const GuestOptions *options);
bool guest_options_give_copies(const GuestOptions *options); // for guests that have no root
bool guest_options_want_memory(const GuestOptions *options, const char *name);

// The login that gives this very name, else the first whose glob matches it, else NULL.
const GuestLogin *guest_options_find_login(const GuestOptions *options, const char *name);
