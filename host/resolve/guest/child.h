// The processes that reach into a guest. None outlives the thread that started it, however we end,
// and none hears the terminal: Ctrl-C ends the recording, after which they have their work to do.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

// Whose rights a child gets, where we are root.
typedef struct {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
} ChildUser;

typedef struct {
    const char *const *argv;
    char **environment;
    const ChildUser *user; // NULL for our own
    int input_fd;          // these four stay the caller's; -1 is /dev/null, or none
    int output_fd;
    int error_fd;
    int extra_fd; // the child has it as CHILD_EXTRA_FD
} ChildCommand;

enum {
    CHILD_EXTRA_FD = 3
};

// These return the PID, or -1.
pid_t child_spawn(const ChildCommand *command, GError **error);
pid_t child_fork(GError **error); // 0 in the child

// Kills the child and its own children. One that cannot die yet is abandoned. It ignores a PID that
// is not positive.
void child_end(pid_t pid);
