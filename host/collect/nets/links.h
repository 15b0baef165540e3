// The host's interfaces that can lead to a tenant, and their counters. Nothing here waits for RTNL,
// the lock over the kernel's network settings, which a busy host can hold for seconds.
#pragma once

#include "host/collect/nets/shared.h"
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
    unsigned peer_ifindex;
    bool is_removed;
    LinkCounters counters; // they only grow
    LinkCounters recorded; // as of links_start(), and then for the caller
    uint64_t last_event;   // the reading during or after which its last event came

    // For the caller. They start as zero.
    TenantId owner;
    int owner_namespace; // of a veth: where the owner was found,
    Peer owner_end;      // and its end there
    unsigned searches_left;
    bool has_had_owner;
} Link;

typedef struct Links Links;

// FUNC hears of each link that is new, has changed or has been removed.
typedef void LinkFunc(Link *link, void *data);
Links *links_new(LinkFunc *func, void *data, GError **error);
void links_free(Links *links);

// The links are listed in the background, at first and whenever events were lost. Their
// counters stand still until then. Returns whether the list is up to date.
bool links_await_list(Links *links, int timeout_ms);

// Ifindex -> Link. A removed link stays until the caller takes it out, or its index is reused.
GHashTable *links_table(const Links *links);
Link *links_find(const Links *links, unsigned ifindex);

// Takes the first reading, from which `recorded` starts.
void links_start(Links *links);
void links_read_counters(Links *links);

// Raises each of the link's counters that is lower.
void link_raise_counters(Link *link, const LinkCounters *counters);

// The id of a thread's network namespace, as in Link.peer_namespace, or -1.
int links_find_namespace(Links *links, pid_t host_tid);

// Its inode, or 0.
uint32_t network_namespace_inode(pid_t host_tid);
