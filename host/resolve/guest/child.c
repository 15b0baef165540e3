#include "host/resolve/guest/child.h"

#include "host/resolve/guest_options.h"

#include <errno.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    DEATH_PATIENCE_MS = 1000
};

typedef struct {
    const ChildUser *user;
    pid_t parent;
} Setup;

static void set_up(void *data)
{
    const Setup *setup = data;
    const ChildUser *user = setup->user;
    setsid();
    if (user && (setgroups(user->group_count, user->groups) != 0 || setgid(user->gid) != 0 ||
                 setuid(user->uid) != 0))
        _exit(126);
    // A change of user clears this, so it comes last.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != setup->parent)
        _exit(0);
}

pid_t child_spawn(const ChildCommand *command, GError **error)
{
    Setup setup = { command->user, getpid() };
    GSpawnFlags flags = G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
                        (command->output_fd < 0 ? G_SPAWN_STDOUT_TO_DEV_NULL : 0) |
                        (command->error_fd < 0 ? G_SPAWN_STDERR_TO_DEV_NULL : 0);
    GPid pid;
    if (!g_spawn_async_with_pipes_and_fds(
            "/", command->argv, (const char *const *)command->environment, flags, set_up, &setup,
            command->input_fd, command->output_fd, command->error_fd, &command->extra_fd,
            &(int){ CHILD_EXTRA_FD }, command->extra_fd >= 0, &pid, NULL, NULL, NULL, error))
        return -1;
    return pid;
}

pid_t child_fork(GError **error)
{
    Setup setup = { .parent = getpid() };
    pid_t pid = fork();
    if (pid < 0)
        g_set_error(error, GUEST_ERROR, GUEST_ERROR_FAILED, "cannot start a process: %s",
                    g_strerror(errno));
    if (pid == 0)
        set_up(&setup);
    return pid;
}

static void *await_death(void *pid)
{
    waitpid(GPOINTER_TO_INT(pid), NULL, 0);
    return NULL;
}

void child_end(pid_t pid)
{
    if (pid <= 0)
        return;
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL); // in case it has no group of its own yet
    for (int waited_ms = 0; waited_ms < DEATH_PATIENCE_MS; waited_ms += 2) {
        if (waitpid(pid, NULL, WNOHANG) != 0)
            return;
        g_usleep(2000);
    }
    g_thread_unref(g_thread_new("abandoned", await_death, GINT_TO_POINTER(pid)));
}
