#include "host/collect/bpf/map_reader.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <glib.h>

enum {
    BATCH_ENTRIES = 128
};

static void read_batches(typeof(bpf_map_lookup_batch) *read_batch, const struct bpf_map *map,
                         MapEntryFunc *func, void *data)
{
    size_t key_size = bpf_map__key_size(map);
    size_t value_size = bpf_map__value_size(map);
    g_autofree char *keys = g_malloc_n(BATCH_ENTRIES, key_size);
    g_autofree char *values = g_malloc_n(BATCH_ENTRIES, value_size);

    __u32 position = 0;
    for (int status = 0; status == 0;) {
        __u32 count = BATCH_ENTRIES;
        status = read_batch(bpf_map__fd(map), &position, &position, keys, values, &count, NULL);
        // The last batch comes with ENOENT.
        for (size_t i = 0; (status == 0 || status == -ENOENT) && i < count; i++)
            func(keys + i * key_size, values + i * value_size, data);
    }
}

void map_read(const struct bpf_map *map, MapEntryFunc *func, void *data)
{
    read_batches(bpf_map_lookup_batch, map, func, data);
}

void map_drain(const struct bpf_map *map, MapEntryFunc *func, void *data)
{
    read_batches(bpf_map_lookup_and_delete_batch, map, func, data);
}
