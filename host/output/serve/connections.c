#include "host/output/serve/connections.h"

#include <glib.h>
#include <sys/socket.h>

struct Connections {
    unsigned most;
    GMutex lock;
    GPtrArray *open; // oldest first, without those that were shut down
};

Connections *connections_new(unsigned most)
{
    Connections *connections = g_new(Connections, 1);
    *connections = (Connections){ most, .open = g_ptr_array_new() };
    g_mutex_init(&connections->lock);
    return connections;
}

void connections_free(Connections *connections)
{
    g_ptr_array_unref(connections->open);
    g_mutex_clear(&connections->lock);
    g_free(connections);
}

static unsigned count_clients_connections(const GPtrArray *open, const Peer *peer)
{
    unsigned count = 0;
    for (unsigned i = 0; i < open->len; i++)
        count += peer_is_same_client(peer, &((const Connection *)open->pdata[i])->peer);
    return count;
}

static void evict_one(GPtrArray *open)
{
    unsigned victim = 0, highest = 0;
    for (unsigned i = 0; i < open->len; i++) {
        const Connection *connection = open->pdata[i];
        unsigned rank =
            2 * count_clients_connections(open, &connection->peer) + !connection->is_busy;
        if (rank > highest) {
            highest = rank;
            victim = i;
        }
    }
    const Connection *connection = g_ptr_array_remove_index(open, victim);
    shutdown(connection->fd, SHUT_RDWR);
}

Connection *connections_add(Connections *connections, int fd)
{
    Connection *connection = g_new(Connection, 1);
    *connection = (Connection){ fd, peer_identify(fd) };
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&connections->lock);
    if (connections->open->len >= connections->most)
        evict_one(connections->open);
    g_ptr_array_add(connections->open, connection);
    return connection;
}

void connections_remove(Connections *connections, Connection *connection)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&connections->lock);
    g_ptr_array_remove(connections->open, connection);
    g_free(connection);
}
