// Who is at the other end of a TCP connection.
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    struct in6_addr address; // an IPv4 one is mapped
    bool is_loopback;
    // Of its socket, if that is open in our network namespace and the kernel tells. Else both are
    // 0.
    ino_t inode;
    uid_t uid;
} Peer;

// FD is our end.
Peer peer_identify(int fd);

// One local user is one client, from whichever address; else one address is.
bool peer_is_same_client(const Peer *a, const Peer *b);

// Whether it is root or our own user, on loopback, and in no container. Where that cannot be told,
// it is not. This looks through /proc, so it is slow.
bool peer_is_trusted(const Peer *peer);
