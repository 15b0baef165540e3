// Reads a BPF hash map whole, many entries to a system call.
#pragma once

struct bpf_map;

typedef void MapEntryFunc(const void *key, const void *value, void *data);

void map_read(const struct bpf_map *map, MapEntryFunc *func, void *data);

// The same, and leaves the map empty.
void map_drain(const struct bpf_map *map, MapEntryFunc *func, void *data);
