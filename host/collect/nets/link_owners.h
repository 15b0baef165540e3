// Finds the tenant at the other end of a link: the VM that has the tap open, or whoever lives in
// the network namespace of the veth's peer.
#pragma once

#include "host/collect/nets/links.h"
#include "mapping/tenant_map.h"

typedef struct LinkOwners LinkOwners;

// FUNC hears of each link whose owner has been found.
LinkOwners *link_owners_new(TenantMap *map, Links *links, LinkFunc *func, void *data);
void link_owners_free(LinkOwners *owners);

// Gives a link that has no owner some searches, the first of them soon. A tenant may open it a
// while after it is made.
void link_owners_seek(LinkOwners *owners, Link *link);

// Spends one of the searches that each link has left. Returns false if that of the taps goes on in
// the background, since it took more than BATCH_MS.
bool link_owners_search(LinkOwners *owners, int timeout_ms);
