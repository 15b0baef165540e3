// Starts every child process. A child is always a fresh program, since a bare fork() among threads
// would inherit their locks. It ends with the thread that started it, however we end, and does not
// hear the terminal: Ctrl-C ends a recording, after which the children still have work to do.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

// Whose rights a child gets, where we are root.
typedef struct {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
} ChildUser;

// Only argv is required.
typedef struct {
    const char *const *argv;
    bool is_self; // argv[0] names one of the jobs in host/children.c, and not a program
    char **environment;
    const ChildUser *user;
    int input_fd; // these four stay the caller's; 0 is /dev/null, or none
    int output_fd;
    int error_fd;
    int extra_fd;           // the child has it as CHILD_EXTRA_FD
    bool answers_on_output; // with a socket: that is its output too
    // Set for the user's own command, which gets this limit on open files, shares our terminal and
    // may outlive us.
    const struct rlimit *users_file_limit;
} ChildCommand;

enum {
    CHILD_EXTRA_FD = 3,
    NOBODY = 65534, // the user and the group that have no rights
};

// Returns the PID, or -1.
pid_t child_start(const ChildCommand *command, GError **error);

// The same, with one end of a new socket pair of TYPE as the child's input. SOCKET gets the other.
pid_t child_start_with_socket(ChildCommand command, int type, int *socket, GError **error);

// Kills the child and its own children, and returns its status, as from waitpid(). One that is
// stuck in a file system cannot die yet, and is abandoned. It ignores a PID that is not positive.
int child_end(pid_t pid);
