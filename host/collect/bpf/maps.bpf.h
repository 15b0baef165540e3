// Declares and fills a BPF program's maps. Where ENTRIES is 1, the loader may set another size.
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

// A CPU that comes out of idle, above all a virtual one, has cold caches and predictors. So in the
// hooks that it then runs, what is rare is kept out of line.
#ifndef unlikely
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

#define DEFINE_MAP_WITH_FLAGS(name, kind, Key, Value, entries, flags)                              \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_##kind);                                                         \
        __uint(map_flags, flags);                                                                  \
        __uint(max_entries, entries);                                                              \
        __uint(key_size, sizeof(Key));                                                             \
        __uint(value_size, sizeof(Value));                                                         \
    } name SEC(".maps")

#define DEFINE_MAP(name, kind, Key, Value, entries)                                                \
    DEFINE_MAP_WITH_FLAGS(name, kind, Key, Value, entries, 0)

#define DEFINE_MMAPABLE_ARRAY(name, Value)                                                         \
    DEFINE_MAP_WITH_FLAGS(name, ARRAY, __u32, Value, 1, BPF_F_MMAPABLE)

// The value of KEY, which starts as a copy of INITIAL. NULL if the map has no room for it.
static __always_inline void *map_lookup_or_add(void *map, const void *key, const void *initial)
{
    void *value = bpf_map_lookup_elem(map, key);
    if (likely(value))
        return value;
    bpf_map_update_elem(map, key, initial, BPF_NOEXIST);
    return bpf_map_lookup_elem(map, key);
}
