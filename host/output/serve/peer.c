#include "host/output/serve/peer.h"

#include "host/output/serve/listener.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <stdint.h>
#include <sys/stat.h>
#include <unistd.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
} Address;

static struct sockaddr_in6 as_ipv6(const Address *address)
{
    if (address->any.sa_family == AF_INET6)
        return address->six;
    struct sockaddr_in6 mapped = { AF_INET6, address->four.sin_port };
    mapped.sin6_addr.s6_addr32[2] = htonl(0xffff);
    mapped.sin6_addr.s6_addr32[3] = address->four.sin_addr.s_addr;
    return mapped;
}

static void find_socket(Peer *peer, struct sockaddr_in6 theirs, struct sockaddr_in6 ours)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        { sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST },
        { IN6_IS_ADDR_V4MAPPED(&theirs.sin6_addr) ? AF_INET : AF_INET6, IPPROTO_TCP,
          .id = { theirs.sin6_port, ours.sin6_port,
                  .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } },
    };
    size_t size = request.body.sdiag_family == AF_INET ? sizeof(in_addr_t) : sizeof ours.sin6_addr;
    memcpy(request.body.id.idiag_src, (char *)(&theirs.sin6_addr + 1) - size, size);
    memcpy(request.body.id.idiag_dst, (char *)(&ours.sin6_addr + 1) - size, size);

    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply;
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    if (fd < 0)
        return;
    bool is_answered = send(fd, &request, sizeof request, 0) > 0 &&
                       recv(fd, &reply, sizeof reply, 0) == sizeof reply &&
                       reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(fd);
    // With no such connection the kernel gives a listener on that port, if there is one. A socket
    // that has been closed has no inode, and may pass for root's.
    if (is_answered && reply.body.id.idiag_dport == ours.sin6_port && reply.body.idiag_inode) {
        peer->inode = reply.body.idiag_inode;
        peer->uid = reply.body.idiag_uid;
    }
}

Peer peer_identify(int fd)
{
    Address theirs = { 0 }, ours = { 0 };
    if (getpeername(fd, &theirs.any, &(socklen_t){ sizeof theirs }) < 0 ||
        getsockname(fd, &ours.any, &(socklen_t){ sizeof ours }) < 0)
        return (Peer){ 0 };
    Peer peer = { as_ipv6(&theirs).sin6_addr, listener_is_loopback(&theirs.any) };
    find_socket(&peer, as_ipv6(&theirs), as_ipv6(&ours));
    return peer;
}

bool peer_is_same_client(const Peer *a, const Peer *b)
{
    if (a->inode || b->inode)
        return a->inode && b->inode && a->uid == b->uid;
    return IN6_ARE_ADDR_EQUAL(&a->address, &b->address) || (a->is_loopback && b->is_loopback);
}

// It asks no file server, since a container's root may be on one that hangs.
static bool have_same(const char *pid, const char *other_pid, const char *link)
{
    g_autofree char *path = g_build_filename("/proc", pid, link, NULL);
    g_autofree char *other_path = g_build_filename("/proc", other_pid, link, NULL);
    struct statx a, b;
    return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO, &a) == 0 &&
           statx(AT_FDCWD, other_path, AT_STATX_DONT_SYNC, STATX_INO, &b) == 0 &&
           a.stx_ino == b.stx_ino && a.stx_dev_major == b.stx_dev_major &&
           a.stx_dev_minor == b.stx_dev_minor;
}

// A service may have a mount namespace of its own, but its root is still the host's folder.
static bool is_on_host(const char *pid)
{
    return have_same(pid, "self", "ns/pid") && have_same(pid, "self", "ns/user") &&
           (have_same(pid, "self", "root") || have_same(pid, "1", "root"));
}

static bool holds_file(const char *pid, const char *name)
{
    g_autofree char *path = g_build_filename("/proc", pid, "fd", NULL);
    g_autoptr(GDir) files = g_dir_open(path, 0, NULL);
    for (const char *number; files && (number = g_dir_read_name(files));) {
        g_autofree char *link = g_build_filename(path, number, NULL);
        g_autofree char *target = g_file_read_link(link, NULL);
        if (g_strcmp0(target, name) == 0)
            return true;
    }
    return false;
}

// Root in a container on the host's network has the same uid as root, and on cgroup v1 its socket
// may have the same cgroup too. Only the process that holds the socket tells them apart.
static bool is_held_on_host(ino_t inode)
{
    static GMutex lock; // so that clients can cost us one CPU at most
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    g_autofree char *name = g_strdup_printf("socket:[%ju]", (uintmax_t)inode);
    g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
    g_autoptr(GPtrArray) pids = g_ptr_array_new_with_free_func(g_free);
    for (const char *pid; proc && (pid = g_dir_read_name(proc));)
        if (g_ascii_isdigit(*pid))
            g_ptr_array_add(pids, g_strdup(pid));
    // A client is most often among the newest processes.
    for (unsigned i = pids->len; i-- > 0;)
        if (is_on_host(pids->pdata[i]) && holds_file(pids->pdata[i], name))
            return true;
    return false;
}

bool peer_is_trusted(const Peer *peer)
{
    return peer->is_loopback && peer->inode && (peer->uid == 0 || peer->uid == geteuid()) &&
           is_held_on_host(peer->inode);
}
