// A way to the host that may come and go: it is opened again whenever it has failed.
#pragma once

#include <stddef.h>

typedef struct Channel {
    const char *name;
    int (*open)(const struct Channel *channel); // a descriptor that does not block, or -1
    const char *path;
    unsigned port;
    int fd;
    int said_errno;
} Channel;

Channel channel_vsock(unsigned port);
Channel channel_serial(const char *path);

// Never waits long. A line that the host is not there to take is dropped, since it would be stale.
void channel_send(Channel *channel, const char *line, size_t length);
