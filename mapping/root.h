// A tenant's file system, which is hostile: no path or symlink leads out of it, only regular files
// are opened, so a FIFO or a device cannot hang us, and every read is bounded.
//
// A FUSE server that stops answering still hangs its caller, so read a guest's root in a child.
// Errors are G_FILE_ERRORs, and name the path as it was given.
#pragma once

#include <glib.h>
#include <sys/types.h>

typedef struct Root Root;

// Each root holds one descriptor.
Root *root_new(const char *directory, GError **error);

// This one refuses files of proc, sysfs and the like, since reading one as root can have effects.
Root *root_new_confined(const char *directory, GError **error);

// The root that a process sees, confined. It stays usable after the process has gone.
Root *root_new_for_process(pid_t host_pid);

void root_free(Root *root);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Root, root_free)

// Opens a regular file for reading. Returns -1 on failure.
int root_open(const Root *root, const char *path, GError **error);

// Reads a file to its end, whatever size it claims, and fails if it holds more than MAX_SIZE bytes.
// The result ends with an added NUL. SIZE may be NULL.
char *root_read(const Root *root, const char *path, size_t max_size, size_t *size, GError **error);

// The names in a directory, or the first MAX_COUNT of them. Free the result with g_strfreev().
char **root_list(const Root *root, const char *path, unsigned max_count);

// The two steps of root_open(), which give -1 and set errno. The first takes the directory for the
// root. The second opens the file of FD anew, as one that has only O_PATH must be to be read.
int open_within(int directory_fd, const char *path, int flags);
int reopen(int fd, int flags);
