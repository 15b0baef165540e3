#include "symbols/sandbox.h"

#include "base/child.h"
#include "symbols/reply.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SILENCE_SECONDS = 30, // the child limits its own CPU time; this is for a file that hangs
};

static bool start(Sandbox *sandbox, GError **error)
{
    const char *libraries = g_getenv("LD_LIBRARY_PATH");
    g_autofree char *setting = libraries ? g_strconcat("LD_LIBRARY_PATH=", libraries, NULL) : NULL;
    ChildCommand command = { (const char *[]){ ELF_CHILD_NAME, NULL }, .is_self = true,
                             .environment = (char *[]){ setting, NULL } };
    g_autoptr(GError) fault = NULL;
    int socket;
    pid_t pid = child_start_with_socket(command, SOCK_STREAM, &socket, &fault);
    if (pid < 0) {
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_FAILED,
                    "cannot start the process that reads ELF files: %s", fault->message);
        return false;
    }
    struct timeval silence = { .tv_sec = SILENCE_SECONDS };
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &silence, sizeof silence);
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &silence, sizeof silence);
    *sandbox = (Sandbox){ pid, socket, memo_new() };
    return true;
}

int sandbox_stop(Sandbox *sandbox)
{
    if (!sandbox->pid)
        return 0;
    int status = child_end(sandbox->pid);
    close(sandbox->socket);
    memo_free(sandbox->memo);
    *sandbox = (Sandbox){ 0 };
    return status;
}

static GVariant *fail_without_reply(Sandbox *sandbox, GError **error)
{
    bool is_silent = errno == EAGAIN;
    int status = sandbox_stop(sandbox);
    if (is_silent)
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT, "it could not be read within %d s",
                    SILENCE_SECONDS);
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF)
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT,
                    "reading it takes more than the limit of %d s", ELF_CHILD_CPU_SECONDS);
    else
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT,
                    "it is malformed, or reading it takes more than the limit of %d MiB",
                    ELF_CHILD_MEMORY_BYTES >> 20);
    return NULL;
}

static bool has_died(const Sandbox *sandbox)
{
    char byte;
    return recv(sandbox->socket, &byte, 1, MSG_DONTWAIT | MSG_PEEK) >= 0;
}

// A read that blocks would be woken in vain each time that the child takes a part of the request.
static bool await_reply(const Sandbox *sandbox)
{
    struct pollfd socket = { sandbox->socket, POLLIN };
    errno = EAGAIN;
    return TEMP_FAILURE_RETRY(poll(&socket, 1, SILENCE_SECONDS * 1000)) > 0;
}

GVariant *sandbox_ask(Sandbox *sandbox, RequestKind kind, GVariant *body, const int *fds,
                      size_t fd_count, GError **error)
{
    g_autoptr(GVariant) owned = g_variant_ref_sink(body);
    // A death between requests is not this file's doing.
    if (sandbox->pid && has_died(sandbox))
        sandbox_stop(sandbox);
    if (!sandbox->pid && !start(sandbox, error))
        return NULL;

    g_autoptr(GBytes) bytes = g_variant_get_data_as_bytes(owned);
    Message request = { .kind = kind, .body = bytes, .fd_count = fd_count };
    g_assert(fd_count <= MESSAGE_MAX_FDS);
    for (size_t i = 0; i < fd_count; i++)
        request.fds[i] = fds[i];

    g_auto(Message) reply = { 0 };
    if (!message_send(sandbox->socket, &request) || !await_reply(sandbox) ||
        !message_receive(sandbox->socket, &reply, false))
        return fail_without_reply(sandbox, error);
    return reply_open(kind, &reply, error);
}

GVariant *sandbox_ask_once(Sandbox *sandbox, RequestKind kind, int fd, bool option, GError **error)
{
    MemoKey key;
    bool may_keep = memo_key_init(&key, kind, &fd, 1);
    key.detail = option;
    ReplyBytes kept;
    if (may_keep && memo_find(sandbox->memo, &key, &kept)) {
        g_autoptr(GBytes) body = g_bytes_new(kept.data, kept.size);
        return reply_open(kind, &(Message){ REPLY_OK, body }, error);
    }
    GVariant *reply = sandbox_ask(sandbox, kind, g_variant_new_boolean(option), &fd, 1, error);
    if (reply && may_keep)
        memo_add(sandbox->memo, &key, reply_bytes(reply));
    return reply;
}
