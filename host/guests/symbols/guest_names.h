// Makes the frames of guest samples, and names them from what the guest options give.
//
// A frame is written at once, with its raw address. Its name follows from a thread that is the
// guest's own: at guest_names_finish(), or every few seconds where there is no end to wait for.
// All of these calls belong to one thread, and only finishing ever waits for a guest.
#pragma once

#include "host/guests/session_thread.h"
#include "host/recording/writer.h"

typedef struct GuestNames GuestNames;

typedef struct {
    uint64_t address;
    bool is_kernel;
    // Where guest memory told them. The name is then exact, not inferred.
    const char *path; // of the mapped file; as in GuestPlace
    uint64_t file_offset;
    GuestStamp stamp;
    pid_t pid;                // of the guest's process, through which the code may be reached
    const char *container_id; // where the path starts at that container's root
} GuestAddress;

GuestNames *guest_names_new(Writer *writer, const GuestNamesSettings *settings);
void guest_names_free(GuestNames *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestNames, guest_names_free)

// Says which guest a tenant is, before or after its first frame. Without this it stays unnamed.
void guest_names_identify(GuestNames *names, RowId tenant, const GuestIdentity *identity);

// The id of a row of `frame`: the same for the same address, within an epoch and a boot.
RowId guest_names_frame(GuestNames *names, RowId tenant, const GuestAddress *address);

// Says which of the guest's containers a row of `process` runs in. Its name follows as frames' do.
void guest_names_set_container(GuestNames *names, RowId tenant, RowId process, const char *id);

// Gives the kernel's symbols, as /proc/kallsyms has them, from a source other than the options.
// They name the frames that still wait too. A later TEXT takes their place, for the same boot. No
// TEXT means that the guest has rebooted, with the new symbols to follow.
void guest_names_set_kallsyms(GuestNames *names, RowId tenant, GBytes *text);

// Has the guest's root asked for the names of its devices, since it has been seen to use some.
void guest_names_want_resources(GuestNames *names, RowId tenant);

// Gives those names, as an array of GuestResource, from a source other than the options.
void guest_names_set_resources(GuestNames *names, RowId tenant, const GArray *resources);

// A reference to the root that the guest's session has opened, or NULL.
GuestRoot *guest_names_get_root(GuestNames *names, RowId tenant);

// While collecting: once an interval; when a guest has gone; and when its id is no longer in use.
void guest_names_tick(GuestNames *names);
void guest_names_end(GuestNames *names, RowId tenant);
void guest_names_forget(GuestNames *names, RowId tenant);

// Names what is left, several guests at a time. A guest that fails gets one warning.
void guest_names_finish(GuestNames *names);
