#include "mapping/libvirt_message.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

bool libvirt_message_send(int fd, const LibvirtMessage *message, const char *text, int flags)
{
    text = text ?: "";
    struct iovec parts[] = { { (void *)message, offsetof(LibvirtMessage, text) },
                             { (void *)text, strlen(text) + 1 } };
    struct msghdr packet = { .msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts) };
    return TEMP_FAILURE_RETRY(sendmsg(fd, &packet, flags | MSG_NOSIGNAL)) > 0;
}

LibvirtMessage *libvirt_message_receive(int fd, int flags)
{
    ssize_t size = TEMP_FAILURE_RETRY(recv(fd, NULL, 0, flags | MSG_PEEK | MSG_TRUNC));
    if (size == 0)
        errno = EPIPE;
    if (size <= 0)
        return NULL;
    g_autofree LibvirtMessage *message = g_malloc0(sizeof *message + size);
    return recv(fd, message, size, flags) == size ? g_steal_pointer(&message) : NULL;
}
