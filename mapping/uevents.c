#include "mapping/uevents.h"

#include <errno.h>
#include <glib-unix.h>
#include <linux/netlink.h>
#include <sys/socket.h>

enum {
    KERNEL_GROUP = 1,
    BUFFER_BYTES = 1 << 20,
    MAX_EVENTS_AT_ONCE = 256
};

struct Uevents {
    int fd;
    unsigned watch;
    UeventFunc *func;
    void *data;
};

void uevents_drain(Uevents *uevents)
{
    for (int i = 0; i < MAX_EVENTS_AT_ONCE; i++) {
        char message[4096];
        struct sockaddr_nl sender = { 0 };
        socklen_t sender_size = sizeof sender;
        ssize_t size = recvfrom(uevents->fd, message, sizeof message - 1, 0,
                                (struct sockaddr *)&sender, &sender_size);
        if (size < 0) {
            if (errno == ENOBUFS)
                uevents->func(NULL, 0, uevents->data);
            return;
        }
        message[size] = '\0';
        if (sender.nl_pid == 0)
            uevents->func(message, (size_t)size, uevents->data);
    }
}

static gboolean on_readable(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition ready, void *uevents)
{
    uevents_drain(uevents);
    return G_SOURCE_CONTINUE;
}

Uevents *uevents_new(UeventFunc *func, void *data)
{
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT);
    if (fd < 0)
        return NULL;
    struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = KERNEL_GROUP };
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0) {
        close(fd);
        return NULL;
    }
    setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ BUFFER_BYTES }, sizeof(int));

    Uevents *uevents = g_new(Uevents, 1);
    *uevents = (Uevents){ .fd = fd, .func = func, .data = data };
    uevents->watch = g_unix_fd_add(fd, G_IO_IN, on_readable, uevents);
    return uevents;
}

void uevents_free(Uevents *uevents)
{
    g_source_remove(uevents->watch);
    close(uevents->fd);
    g_free(uevents);
}
