// A cgroup's limits on one disk.
#pragma once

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
    int64_t per_second; // 0 where there is none
    char *cgroup;       // that has it
} IoLimit;

typedef struct {
    IoLimit by_kind[LIMIT_COUNT];
} IoLimits;

// Replaces LIMITS with the tightest on the cgroup or above it. DEVICE is "MAJOR:MINOR".
void io_limits_read(IoLimits *limits, const Hierarchy *hierarchy, const char *cgroup,
                    const char *device);
void io_limits_clear(IoLimits *limits);

// As io.max spells it: "riops".
const char *io_limit_name(IoLimitKind kind);
