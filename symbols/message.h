// What passes between us and the sandboxed child: a kind, some bytes and some descriptors.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    MESSAGE_MAX_FDS = 64,
    MESSAGE_MAX_BYTES = 64 << 20,
};

typedef struct {
    uint32_t kind;
    GBytes *body;
    int fds[MESSAGE_MAX_FDS];
    size_t fd_count;
} Message;

// These fail with errno set: to EAGAIN if the socket's time ran out.
bool message_send(int socket, const Message *message);
bool message_receive(int socket, Message *message, bool takes_fds);

// Frees a message that was received.
void message_clear(Message *message);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Message, message_clear)
