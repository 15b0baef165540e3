// The open connections. A new one is never turned away: when there are too many, the client that
// has the most loses one. Any thread may call these.
#pragma once

#include "host/output/serve/peer.h"

typedef struct Connections Connections;

typedef struct {
    int fd;
    Peer peer;
    _Atomic bool is_busy; // its request is being answered, so it goes after its client's others
} Connection;

Connections *connections_new(unsigned most);
void connections_free(Connections *connections);

// One that has to go is shut down, for its owner to notice. FD must stay open until it is removed.
Connection *connections_add(Connections *connections, int fd);
void connections_remove(Connections *connections, Connection *connection);
