// A cgroup's limits on one disk. The kernel traces no waits for them, so a tenant counts as held
// back while it runs at one.
#pragma once

#include "host/recording/rows.h"
#include "mapping/hierarchy.h"

// In the order of io.max.
typedef enum {
    LIMIT_READ_BYTES,
    LIMIT_WRITE_BYTES,
    LIMIT_READS,
    LIMIT_WRITES,
    LIMIT_COUNT,
} IoLimitKind;

typedef struct {
    int64_t per_second[LIMIT_COUNT]; // 0 where there is none
} IoLimits;

// The tightest on the cgroup or above it. DEVICE is "MAJOR:MINOR".
IoLimits io_limits_read(const Hierarchy *hierarchy, const char *cgroup, const char *device);

// The limit that the row's requests have reached in SPAN_NS, as io.max spells it; or NULL.
char *io_limits_find_reached(const IoLimits *limits, const DiskRow *row, int64_t span_ns);
