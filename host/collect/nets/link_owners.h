// Finds the tenant at the other end of a link: the VM that has the tap open, or whoever lives in
// the network namespace of the veth's peer.
#pragma once

#include "host/collect/nets/links.h"
#include "mapping/tenant_map.h"

typedef struct LinkOwners LinkOwners;

LinkOwners *link_owners_new(TenantMap *map, Links *links);
void link_owners_free(LinkOwners *owners);

// Spends one of the searches that each link has left, and sets its owner if it finds one.
void link_owners_search(LinkOwners *owners);

// Gives a link that has no owner some more searches. A tenant may open it a while after it is made.
void link_allow_searches(Link *link);
