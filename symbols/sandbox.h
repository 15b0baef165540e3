// Our side of the child that parses ELF files. The child is this program, started afresh, so it
// holds none of our memory. It starts on demand, and dies with the thread that started it.
#pragma once

#include "symbols/error.h"
#include "symbols/memo.h"

#include <sys/types.h>

typedef struct {
    pid_t pid; // 0 while there is no child
    int socket;
    Memo *memo; // it ends with the child, which may have been taken over
} Sandbox;

// Takes the floating BODY. The reply has the right type, but may say anything. If the child dies or
// takes too long, the error is SYMBOLS_ERROR_LIMIT.
GVariant *sandbox_ask(Sandbox *sandbox, RequestKind kind, GVariant *body, const int *fds,
                      size_t fd_count, GError **error);

// For a request that brings one file, and whose body is one boolean. The reply is kept in the memo.
GVariant *sandbox_ask_once(Sandbox *sandbox, RequestKind kind, int fd, bool option, GError **error);

// Returns the child's status, as from waitpid().
int sandbox_stop(Sandbox *sandbox);
