#include "base/child.h"

#include <errno.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    DEATH_PATIENCE_MS = 1000
};

typedef struct {
    const ChildCommand *command;
    pid_t parent;
} Setup;

static void set_up(void *data)
{
    const Setup *setup = data;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (setup->command->users_file_limit) {
        setrlimit(RLIMIT_NOFILE, setup->command->users_file_limit);
        return;
    }
    setsid();
    const ChildUser *user = setup->command->user;
    if (user && (chdir("/") != 0 || setgroups(user->group_count, user->groups) != 0 ||
                 setgid(user->gid) != 0 || setuid(user->uid) != 0))
        _exit(126);
    // A change of user clears this, so it comes last.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != setup->parent)
        _exit(0);
}

static GSpawnFlags choose_flags(const ChildCommand *command)
{
    GSpawnFlags flags =
        G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_FILE_AND_ARGV_ZERO;
    if (command->users_file_limit)
        return flags | G_SPAWN_CHILD_INHERITS_STDIN;
    return flags | (command->output_fd ? 0 : G_SPAWN_STDOUT_TO_DEV_NULL) |
           (command->error_fd ? 0 : G_SPAWN_STDERR_TO_DEV_NULL);
}

pid_t child_start(const ChildCommand *command, GError **error)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add(words, command->is_self ? "/proc/self/exe" : command->argv[0]);
    g_strv_builder_addv(words, (const char **)command->argv);
    g_auto(GStrv) argv = g_strv_builder_end(words);
    GPid pid;
    bool is_started = g_spawn_async_with_pipes_and_fds(
        NULL, (const char *const *)argv, (const char *const *)command->environment,
        choose_flags(command), set_up, &(Setup){ command, getpid() }, command->input_fd ?: -1,
        command->output_fd ?: -1, command->error_fd ?: -1, &command->extra_fd,
        &(int){ CHILD_EXTRA_FD }, command->extra_fd > 0, &pid, NULL, NULL, NULL, error);
    return is_started ? pid : -1;
}

pid_t child_start_with_socket(ChildCommand command, int type, int *socket, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) != 0) {
        g_set_error(error, G_SPAWN_ERROR, G_SPAWN_ERROR_FAILED, "cannot start %s: %s",
                    command.argv[0], g_strerror(errno));
        return -1;
    }
    command.input_fd = ends[1];
    if (command.answers_on_output)
        command.output_fd = ends[1];
    pid_t pid = child_start(&command, error);
    close(ends[1]);
    if (pid < 0)
        close(ends[0]);
    else
        *socket = ends[0];
    return pid;
}

static void *await_death(void *pid)
{
    waitpid(GPOINTER_TO_INT(pid), NULL, 0);
    return NULL;
}

int child_end(pid_t pid)
{
    if (pid <= 0)
        return 0;
    kill(-pid, SIGKILL);
    struct pollfd death = { (int)syscall(SYS_pidfd_open, pid, 0), POLLIN };
    TEMP_FAILURE_RETRY(poll(&death, 1, DEATH_PATIENCE_MS));
    close(death.fd);
    int status = 0;
    if (waitpid(pid, &status, WNOHANG) == 0)
        g_thread_unref(g_thread_new("abandoned", await_death, GINT_TO_POINTER(pid)));
    return status;
}
