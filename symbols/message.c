#include "symbols/message.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct {
    uint32_t kind;
    uint32_t size;
} Header;

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MESSAGE_MAX_FDS * sizeof(int))];
} Rights;

static bool send_all(int socket, const char *bytes, size_t size)
{
    while (size) {
        ssize_t count = TEMP_FAILURE_RETRY(send(socket, bytes, size, MSG_NOSIGNAL));
        if (count < 0)
            return false;
        bytes += count;
        size -= (size_t)count;
    }
    return true;
}

bool message_send(int socket, const Message *message)
{
    size_t size;
    const char *body = g_bytes_get_data(message->body, &size);
    Header header = { message->kind, (uint32_t)size };
    struct iovec parts[] = { { &header, sizeof header }, { (void *)body, size } };
    struct msghdr packet = { .msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts) };

    size_t fd_bytes = message->fd_count * sizeof(int);
    Rights rights = { .bytes = "" };
    if (fd_bytes) {
        rights.header = (struct cmsghdr){ CMSG_LEN(fd_bytes), SOL_SOCKET, SCM_RIGHTS };
        memcpy(rights.bytes + CMSG_LEN(0), message->fds, fd_bytes);
        packet.msg_control = &rights;
        packet.msg_controllen = CMSG_SPACE(fd_bytes);
    }
    ssize_t count = TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL));
    if (count < (ssize_t)sizeof header)
        return false;
    size_t sent = (size_t)count - sizeof header;
    return sent == size || send_all(socket, body + sent, size - sent);
}

static bool receive_all(int socket, char *bytes, size_t size)
{
    while (size) {
        errno = EPIPE;
        ssize_t count = TEMP_FAILURE_RETRY(read(socket, bytes, size));
        if (count <= 0)
            return false;
        bytes += count;
        size -= (size_t)count;
    }
    return true;
}

bool message_receive(int socket, Message *message, bool takes_fds)
{
    *message = (Message){ 0 };
    Header header;
    Rights rights;
    struct msghdr packet = {
        .msg_iov = &(struct iovec){ &header, sizeof header },
        .msg_iovlen = 1,
        .msg_control = takes_fds ? &rights : NULL,
        .msg_controllen = takes_fds ? sizeof rights : 0,
    };
    errno = EPIPE;
    ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_WAITALL));
    if (count > 0 && takes_fds && packet.msg_controllen >= CMSG_LEN(sizeof(int))) {
        message->fd_count = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(message->fds, rights.bytes + CMSG_LEN(0), message->fd_count * sizeof(int));
    }
    if (count != sizeof header || header.size > MESSAGE_MAX_BYTES)
        return false;

    char *body = g_malloc(header.size);
    message->kind = header.kind;
    message->body = g_bytes_new_take(body, header.size);
    return receive_all(socket, body, header.size);
}

void message_clear(Message *message)
{
    while (message->fd_count)
        close(message->fds[--message->fd_count]);
    g_clear_pointer(&message->body, g_bytes_unref);
}
