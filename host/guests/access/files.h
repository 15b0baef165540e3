// Reads a guest's files through a child that can be abandoned: once a FUSE server has taken a
// request, not even SIGKILL ends the wait for its answer, and a paused guest is enough for that.
//
// No path or symlink leads out of the root, and only regular files are read. A file's own faults
// are G_FILE_ERRORs. When the root as a whole fails, this call and all later ones give the same
// GUEST_ERROR.
#pragma once

#include "host/guests/memory/stamp.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    GUEST_STALL_S = 20,         // without a byte from the guest
    GUEST_MAX_READ_S = 10 * 60, // for one job, however steadily the bytes come
    GUEST_MAX_FILE_BYTES = 256 << 20,
};

typedef struct GuestFiles GuestFiles;

// The root is DIRECTORY, from DIRECTORY_FD as in openat(). The child ends with the calling thread.
// Every wait ends once CANCEL_FD can be read.
GuestFiles *guest_files_new(int directory_fd, const char *directory, int patience_s, int cancel_fd,
                            GError **error);
void guest_files_free(GuestFiles *files);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestFiles, guest_files_free)

// Starts the clock of GUEST_MAX_READ_S afresh.
void guest_files_begin_job(GuestFiles *files);

// Why the root as a whole has failed, or NULL.
const GError *guest_files_fault(const GuestFiles *files);

// The size that a regular file claims, which is 0 in a live /proc; or -1.
int64_t guest_files_size(GuestFiles *files, const char *path);

// The text of a file, with an added NUL.
char *guest_files_read(GuestFiles *files, const char *path, size_t max_size, GError **error);

// The same for one of a few small files of /proc that are read again and again. It costs the guest
// less.
char *guest_files_read_often(GuestFiles *files, const char *path, size_t max_size);

// A descriptor of a copy of the file, in memory; or -1.
int guest_files_fetch(GuestFiles *files, const char *path, size_t max_size, GError **error);

// The same, up to GUEST_MAX_FILE_BYTES, but a file with another stamp is GUEST_ERROR_CHANGED.
int guest_files_fetch_stamped(GuestFiles *files, const char *path, GuestStamp stamp,
                              GError **error);

// The stamp that a file has now. The second fails where the last part of the path is a symlink.
bool guest_files_stamp(GuestFiles *files, const char *path, GuestStamp *stamp, GError **error);
bool guest_files_stamp_no_link(GuestFiles *files, const char *path, GuestStamp *stamp);

// The names in a directory. Free the result with g_strfreev().
char **guest_files_list(GuestFiles *files, const char *path, GError **error);

// The name that the guest's runtime has for the container with this id, or NULL.
char *guest_files_find_container(GuestFiles *files, const char *id);
