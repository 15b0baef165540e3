// Hash maps of sums, for BPF programs.
#pragma once

#include "host/collect/bpf/kernel.bpf.h"

// The value of KEY, which starts as a copy of INITIAL. NULL if the map has no room for it.
static __always_inline void *map_lookup_or_add(void *map, const void *key, const void *initial)
{
    void *value = bpf_map_lookup_elem(map, key);
    if (value)
        return value;
    bpf_map_update_elem(map, key, initial, BPF_NOEXIST);
    return bpf_map_lookup_elem(map, key);
}
