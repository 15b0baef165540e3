// What a guest's /proc says of its processes.
#pragma once

#include "host/guests/access/files.h"
#include "host/guests/symbols/inferred_symbols.h"

// Adds the maps of every process. It fails if any is hidden from us.
bool guest_processes_read_maps(GuestFiles *files, InferredSymbols *inferred, GError **error);

// Whether the process has a root of its own, as in a container, where its paths mean other files.
bool guest_process_has_own_root(GuestFiles *files, pid_t pid);

// The path at which the root has the file that is mapped, and that file's stamp; or NULL.
char *guest_process_find_mapped(GuestFiles *files, const GuestMapping *mapping, GuestStamp *stamp,
                                GError **error);

// The path at which the root has a file that the process has mapped now, with the last part of PATH
// for its name and with that stamp; or NULL. A stamp that is unknown is set.
char *guest_process_find_file(GuestFiles *files, pid_t pid, const char *path, GuestStamp *stamp);

// Maps the id of each running container to the PID of one of its processes.
GHashTable *guest_processes_find_containers(GuestFiles *files);

// A copy of the process's JIT map, or -1.
int guest_process_fetch_jit_map(GuestFiles *files, pid_t pid);
