// Has the kernel walk a VM's page tables, for what no counter says. A walk holds the process's mmap
// lock, so it runs on a worker, a large VM is never walked, and the whole host has an allowance.
#pragma once

#include "host/collect/memory/footprint.h"

typedef struct PageWalks PageWalks;

typedef struct {
    Figure huge_bytes; // transparent ones; UNKNOWN if they were not asked for
    GArray *nodes;     // as in footprint.h; NULL if they were not asked for
} PageWalk;

// FUNC gets each result, and may take its array.
typedef void PageWalkFunc(TenantId vm, PageWalk *walk, void *data);
PageWalks *page_walks_new(PageWalkFunc *func, void *data);
void page_walks_free(PageWalks *walks);

// Returns whether the walk will be done.
bool page_walks_ask(PageWalks *walks, const Tenant *vm, const Footprint *footprint, bool for_nodes);

// Passes on the results, waiting up to TIMEOUT_US for them. ELAPSED_NS adds to the allowance.
void page_walks_finish(PageWalks *walks, int64_t elapsed_ns, int64_t timeout_us);

// The bytes on each node, from the text of /proc/PID/numa_maps.
GArray *numa_maps_parse(const char *text);
