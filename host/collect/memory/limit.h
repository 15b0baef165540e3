// The limits of memory cgroups, on v1 and v2.
#pragma once

#include "host/recording/rows.h"

typedef struct {
    const char *setting; // the name of its file; NULL if the cgroup has no limit
    Figure bytes;
} MemoryLimit;

// The tightest of one cgroup's own.
MemoryLimit memory_limit_read(const char *cgroup);

// The id of the innermost cgroup, at or above this one, that would be about full if it also held
// SWAPPED_BYTES; or 0.
uint64_t memory_limit_find_full(const char *cgroup, Figure swapped_bytes);
