// Reads what a BPF program has gathered: its maps, its counts of losses, and its iterators.
#pragma once

#include "host/recording/writer.h"

#include <bpf/libbpf.h>

typedef void MapEntryFunc(const void *key, const void *value, void *data);

// Reads a hash map whole, many entries to a system call.
void map_read(const struct bpf_map *map, MapEntryFunc *func, void *data);

// The same, and leaves the map empty. FUNC may be NULL.
void map_drain(const struct bpf_map *map, MapEntryFunc *func, void *data);

// NULL with errno set on failure. ARRAY may be NULL.
void *map_mmap(const struct bpf_map *map);
void map_munmap(const struct bpf_map *map, void *array);

// Moves the count from one of the program's globals to the row WHAT of the `quality` view.
void take_lost_count(Writer *writer, const char *what, __u64 *counter);

// Runs an iterator to its end, and gives what it wrote. NULL with errno set on failure.
GByteArray *iterator_read(const struct bpf_link *link);

// For a program that iterates over all tasks, and writes nothing. Sets errno on failure.
bool iterator_run(const struct bpf_program *program);

// A ring's size has to be a power of two.
static inline unsigned round_up_to_power(unsigned number)
{
    return 1u << g_bit_storage(number - 1);
}
