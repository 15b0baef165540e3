#include "symbols/sandbox.h"

#include "symbols/reply.h"
#include "symbols/worker/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SILENCE_SECONDS = 30, // the child limits its own CPU time; this is for a file that hangs
    REAP_TRIES = 12,
};

// Runs before main(), so that any program that links this file can be its own child.
__attribute__((constructor)) static void become_worker_if_asked(int argc, char **argv)
{
    if (argc == 1 && g_str_equal(argv[0], WORKER_NAME))
        _exit(worker_run());
}

static int spawn_worker(int socket, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, WORKER_SOCKET);
    posix_spawn_file_actions_addclosefrom_np(&actions, WORKER_SOCKET + 1);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

    // In a session of its own, it has no terminal, and outlives a Ctrl-C to name the last samples.
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    const char *libraries = g_getenv("LD_LIBRARY_PATH");
    g_autofree char *setting = libraries ? g_strconcat("LD_LIBRARY_PATH=", libraries, NULL) : NULL;
    int code = posix_spawn(pid, "/proc/self/exe", &actions, &attributes,
                           (char *[]){ WORKER_NAME, NULL }, (char *[]){ setting, NULL });
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static bool fail_to_start(int code, GError **error)
{
    g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_FAILED,
                "cannot start the process that reads ELF files: %s", g_strerror(code));
    return false;
}

static bool start(Sandbox *sandbox, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_to_start(errno, error);
    struct timeval silence = { .tv_sec = SILENCE_SECONDS };
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &silence, sizeof silence);
    setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &silence, sizeof silence);

    pid_t pid;
    int code = spawn_worker(ends[1], &pid);
    close(ends[1]);
    if (code) {
        close(ends[0]);
        return fail_to_start(code, error);
    }
    *sandbox = (Sandbox){ pid, ends[0], memo_new() };
    return true;
}

// Returns the child's status. One that is stuck in a file system cannot die yet, and is left.
static int end_child(Sandbox *sandbox)
{
    int status = 0;
    kill(sandbox->pid, SIGKILL);
    close(sandbox->socket);
    memo_free(sandbox->memo);
    for (int i = 0; i < REAP_TRIES && waitpid(sandbox->pid, &status, WNOHANG) == 0; i++)
        g_usleep(500UL << i);
    *sandbox = (Sandbox){ 0 };
    return status;
}

void sandbox_stop(Sandbox *sandbox)
{
    if (sandbox->pid)
        end_child(sandbox);
}

static GVariant *fail_without_reply(Sandbox *sandbox, GError **error)
{
    bool is_silent = errno == EAGAIN;
    int status = end_child(sandbox);
    if (is_silent)
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT, "it could not be read within %d s",
                    SILENCE_SECONDS);
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF)
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT,
                    "reading it takes more than the limit of %d s", WORKER_CPU_SECONDS);
    else
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT,
                    "it is malformed, or reading it takes more than the limit of %d MiB",
                    WORKER_MEMORY_BYTES >> 20);
    return NULL;
}

static bool has_died(const Sandbox *sandbox)
{
    char byte;
    return recv(sandbox->socket, &byte, 1, MSG_DONTWAIT | MSG_PEEK) >= 0;
}

GVariant *sandbox_ask(Sandbox *sandbox, RequestKind kind, GVariant *body, const int *fds,
                      size_t fd_count, GError **error)
{
    g_autoptr(GVariant) owned = g_variant_ref_sink(body);
    // A death between requests is not this file's doing.
    if (sandbox->pid && has_died(sandbox))
        end_child(sandbox);
    if (!sandbox->pid && !start(sandbox, error))
        return NULL;

    g_autoptr(GBytes) bytes = g_variant_get_data_as_bytes(owned);
    Message request = { .kind = kind, .body = bytes, .fd_count = fd_count };
    g_assert(fd_count <= MESSAGE_MAX_FDS);
    for (size_t i = 0; i < fd_count; i++)
        request.fds[i] = fds[i];

    g_auto(Message) reply = { 0 };
    if (!message_send(sandbox->socket, &request) ||
        !message_receive(sandbox->socket, &reply, false))
        return fail_without_reply(sandbox, error);
    return reply_open(kind, &reply, error);
}
