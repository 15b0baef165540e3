// What a tenant has in memory, from the counters that the kernel keeps. No page table is walked,
// and no lock of the tenant's is taken.
#pragma once

#include "host/recording/rows.h"
#include "mapping/tenant_map.h"

// Any figure but the first may be UNKNOWN.
typedef struct {
    Figure resident_bytes;
    Figure swapped_bytes;
    Figure huge_bytes;
    Figure hugetlb_bytes; // of a VM
    Figure major_faults;  // these two only grow, for as long as has_own_cgroup stays as it is
    Figure pressure_ns;
    char *cgroup;        // where it is in the memory controller's hierarchy, or NULL
    bool has_own_cgroup; // that cgroup is charged for its memory, and for no other tenant's
} Footprint;

// A VM's is its process's, and any other tenant's is its cgroup's. It fails if there is none to
// read, and may still have set `cgroup`. KNOWN_CGROUP is NULL, or the `cgroup` of an earlier
// reading, which saves the search.
bool footprint_read(Footprint *footprint, TenantMap *tenants, const Tenant *tenant,
                    const char *known_cgroup);
void footprint_clear(Footprint *footprint);

// Where the anonymous and shared memory of a cgroup is: the bytes (Figure) of each node, or NULL.
GArray *footprint_read_nodes(const char *cgroup);

GArray *node_bytes_new(void);

// Adds up the words "N0=12" of one line, in which a unit is UNIT_BYTES.
void node_bytes_add_line(GArray *nodes, const char *line, Figure unit_bytes);

// The number on the line "KEY: value" or "KEY value" of TEXT, times SCALE; or UNKNOWN.
Figure kernel_text_figure(const char *text, const char *key, Figure scale);

// Whether the cgroup at PATH is TOP, or lies below it.
bool cgroup_is_within(const char *path, const char *top);
