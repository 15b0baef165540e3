#include "host/collect/memory/limit.h"

#include "mapping/hierarchy.h"
#include "mapping/kernel_file.h"

#define FULL_FRACTION 0.9
#define NO_LIMIT (INT64_MAX / 2) // v1 spells that as a number beyond this

MemoryLimit memory_limit_read(const char *cgroup)
{
    static const char *const v2_files[] = { "memory.max", "memory.high", NULL };
    static const char *const v1_files[] = { "memory.limit_in_bytes", NULL };
    const Hierarchy *hierarchy = hierarchy_get_memory();
    MemoryLimit limit = { NULL, NO_LIMIT };
    for (const char *const *file = hierarchy->id ? v1_files : v2_files; *file; file++) {
        Figure bytes = kernel_file_number(NO_LIMIT, "%s%s/%s", hierarchy->mount, cgroup, *file);
        if (bytes < limit.bytes)
            limit = (MemoryLimit){ *file, bytes };
    }
    return limit.setting ? limit : (MemoryLimit){ NULL, UNKNOWN };
}

uint64_t memory_limit_find_full(const char *cgroup, Figure swapped_bytes)
{
    const Hierarchy *hierarchy = hierarchy_get_memory();
    const char *file = hierarchy->id ? "memory.usage_in_bytes" : "memory.current";
    g_autofree char *level = g_strdup(cgroup);
    for (char *slash; hierarchy->mount && (slash = strrchr(level, '/')); *slash = '\0') {
        MemoryLimit limit = memory_limit_read(level);
        if (!limit.setting)
            continue;
        Figure bytes = kernel_file_number(0, "%s%s/%s", hierarchy->mount, level, file);
        if ((double)(bytes + swapped_bytes) >= FULL_FRACTION * (double)limit.bytes)
            return hierarchy_find_id(hierarchy, level);
    }
    return 0;
}
