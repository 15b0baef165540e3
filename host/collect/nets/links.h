// The host's interfaces that can lead to a tenant, and their counters, followed through rtnetlink.
#pragma once

#include "mapping/tenant.h"

#include <net/if.h>

typedef enum {
    LINK_TAP,
    LINK_MACVTAP,
    LINK_VETH, // or netkit
} LinkKind;

// In the directions of the tenant at the other end.
typedef struct {
    uint64_t rx_bytes;
    uint64_t tx_bytes;
    uint64_t rx_packets;
    uint64_t tx_packets;
    uint64_t rx_dropped;
    uint64_t tx_dropped;
} LinkCounters;

typedef struct {
    unsigned ifindex;
    LinkKind kind;
    char name[IF_NAMESIZE];
    int peer_namespace; // the id by which ours knows the other end's network namespace, or -1
    bool is_removed;    // its counters are final
    LinkCounters counters;

    // For the caller. They start as zero.
    LinkCounters booked;
    TenantId owner;
    unsigned searches_left;
} Link;

typedef struct Links Links;

// FUNC hears of each link that is new or has changed: of those that exist, before this returns.
typedef void LinkFunc(Link *link, void *data);
Links *links_new(LinkFunc *func, void *data, GError **error);
void links_free(Links *links);

// Ifindex -> Link. A removed link stays until the caller takes it out.
GHashTable *links_table(const Links *links);

// One request, however many links there are.
void links_read_counters(Links *links);

// The id of a thread's network namespace, as in Link.peer_namespace, or -1.
int links_find_namespace(Links *links, pid_t host_tid);
