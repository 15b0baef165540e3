// Makes the frames of guest samples, and names them from what the guest options give.
//
// A frame is written at once, with its raw address. Its name follows from a thread that is the
// guest's own: at guest_names_finish(), or every few seconds where there is no end to wait for.
// All of these calls belong to one thread, and only finishing ever waits for a guest.
#pragma once

#include "host/recording/writer.h"
#include "host/resolve/guest_options.h"

#include <sys/types.h>

typedef struct GuestNames GuestNames;

// The strings may be NULL, and the PID 0, where they are not known.
typedef struct {
    const char *name;
    const char *uuid;
    pid_t host_pid;
} GuestIdentity;

typedef struct {
    uint64_t address;
    bool is_kernel;
    // Where guest memory or the input told them. The name is then exact, not inferred.
    const char *path; // of the mapped file, from the guest's root
    uint64_t file_offset;
} GuestAddress;

typedef struct {
    const GuestOptions *options; // may be NULL
    char **debug_dirs;
    bool is_endless;
    // When the first sample was taken, as g_get_real_time() has it, or 0 if that is not known. A
    // guest that has booted since is not named.
    int64_t start_us;
    void (*show_progress)(const char *text); // may be NULL
} GuestNamesSettings;

GuestNames *guest_names_new(Writer *writer, const GuestNamesSettings *settings);
void guest_names_free(GuestNames *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestNames, guest_names_free)

// Says which guest a tenant is, before or after its first frame. Without this it stays unnamed.
void guest_names_identify(GuestNames *names, RowId tenant, const GuestIdentity *identity);

// The id of a row of `frame`: the same for the same address, within an epoch and a boot.
RowId guest_names_frame(GuestNames *names, RowId tenant, const GuestAddress *address);

// Gives the kernel's symbols, as /proc/kallsyms has them, from a source other than the options.
// They name the frames so far too. A second call means that the guest has rebooted.
void guest_names_set_kallsyms(GuestNames *names, RowId tenant, GBytes *text);

// Names what is left, several guests at a time. A guest that fails gets one warning.
void guest_names_finish(GuestNames *names);
