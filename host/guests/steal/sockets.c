#include "host/guests/steal/sockets.h"

#include "base/hint.h"
#include "host/guests/access/access_options.h"
#include "mapping/kernel_file.h"
#include "mapping/vmm_arguments.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

static int close_and_fail(int fd)
{
    if (fd >= 0)
        close(fd);
    return -1;
}

int vsock_listen(unsigned port, GError **error)
{
    struct sockaddr_vm address = { .svm_family = AF_VSOCK,
                                   .svm_port = port,
                                   .svm_cid = VMADDR_CID_ANY };
    int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(fd, SOMAXCONN) == 0)
        return fd;
    g_set_error(error, GUEST_ERROR, 0, "cannot listen on vsock port %u: %s" HINT "%s", port,
                g_strerror(errno),
                errno == EADDRINUSE ? "only one virtprof at a time can hear a port"
                                    : "try `modprobe vhost_vsock`");
    return close_and_fail(fd);
}

int vsock_accept(int listener, uint32_t *cid)
{
    struct sockaddr_vm peer = { 0 };
    socklen_t size = sizeof peer;
    int fd = accept4(listener, (struct sockaddr *)&peer, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
    *cid = peer.svm_cid;
    return fd;
}

uint32_t vsock_find_cid(pid_t host_pid)
{
    size_t size = 0;
    g_autofree char *words = kernel_file_read(&size, "/proc/%d/cmdline", host_pid);
    return words ? vmm_arguments_find_cid(words, size) : 0;
}

int serial_connect(const char *path, GError **error)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
        errno = ENAMETOOLONG;
    else if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    g_set_error(error, GUEST_ERROR, 0,
                "cannot connect to %s: %s" HINT
                "give the Unix socket on which the VMM serves the virtio-serial port",
                path, g_strerror(errno));
    return close_and_fail(fd);
}
