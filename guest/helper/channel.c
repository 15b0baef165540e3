#include "guest/helper/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    HOST_CID = 2,
    PATIENCE_MS = 200,
};

// The kernel's struct sockaddr_vm, for which musl has no header.
typedef struct {
    sa_family_t family;
    unsigned short reserved;
    unsigned port;
    unsigned cid;
    unsigned char zero[4];
} VsockAddress;

static int open_vsock(const Channel *channel)
{
    const VsockAddress host = { .family = AF_VSOCK, .port = channel->port, .cid = HOST_CID };
    int fd = socket(AF_VSOCK, SOCK_STREAM, 0);
    if (fd < 0)
        return -1;
    if (connect(fd, (const struct sockaddr *)&host, sizeof host) == 0 &&
        fcntl(fd, F_SETFL, O_NONBLOCK) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static int open_serial(const Channel *channel)
{
    return open(channel->path, O_WRONLY | O_NONBLOCK | O_NOCTTY);
}

Channel channel_vsock(unsigned port)
{
    return (Channel){ .name = "vsock", .open = open_vsock, .port = port, .fd = -1 };
}

Channel channel_serial(const char *path)
{
    return (Channel){ .name = path, .open = open_serial, .path = path, .fd = -1 };
}

// Most of the time nobody listens, which is not worth saying. Anything else is said once.
static void complain(Channel *channel)
{
    if (errno == ECONNRESET || errno == ECONNREFUSED || errno == channel->said_errno)
        return;
    channel->said_errno = errno;
    fprintf(stderr, "virtprof-guest: %s: %s; trying again each time\n", channel->name,
            strerror(errno));
}

// Gives -1 if the channel has broken. A serial port reports a hang-up while its host end is closed,
// and comes back by itself.
static int write_line(int fd, const char *line, size_t length)
{
    struct pollfd room = { .fd = fd, .events = POLLOUT };
    while (length > 0) {
        ssize_t written = write(fd, line, length);
        if (written > 0) {
            line += written;
            length -= written;
        } else if (errno != EAGAIN) {
            return -1;
        } else if (poll(&room, 1, PATIENCE_MS) != 1 || room.revents != POLLOUT) {
            break;
        }
    }
    return 0;
}

void channel_send(Channel *channel, const char *line, size_t length)
{
    if (channel->fd >= 0 && write_line(channel->fd, line, length) == 0)
        return;
    if (channel->fd >= 0)
        close(channel->fd);
    channel->fd = channel->open(channel);
    if (channel->fd < 0)
        complain(channel);
    else
        write_line(channel->fd, line, length);
}
