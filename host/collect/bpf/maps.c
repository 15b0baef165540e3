#include "host/collect/bpf/maps.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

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
        for (size_t i = 0; func && (status == 0 || status == -ENOENT) && i < count; i++)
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

static size_t array_size(const struct bpf_map *map)
{
    return (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
}

void *map_mmap(const struct bpf_map *map)
{
    void *array =
        mmap(NULL, array_size(map), PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
    return array == MAP_FAILED ? NULL : array;
}

void map_munmap(const struct bpf_map *map, void *array)
{
    if (array)
        munmap(array, array_size(map));
}

// NOLINTNEXTLINE(readability-non-const-parameter): it is written.
void take_lost_count(Writer *writer, const char *what, __u64 *counter)
{
    Figure count = (Figure)__atomic_exchange_n(counter, 0, __ATOMIC_RELAXED);
    if (count > 0)
        writer_count(writer, what, count);
}

GByteArray *iterator_read(const struct bpf_link *link)
{
    int fd = bpf_iter_create(bpf_link__fd(link));
    if (fd < 0)
        return NULL;
    GByteArray *output = g_byte_array_new();
    uint8_t bytes[4096];
    for (ssize_t count; output && (count = read(fd, bytes, sizeof bytes)) != 0;) {
        if (count > 0)
            g_byte_array_append(output, bytes, count);
        else if (errno != EAGAIN && errno != EINTR) // EAGAIN: many objects had nothing to show
            g_clear_pointer(&output, g_byte_array_unref);
    }
    close(fd);
    return output;
}

bool iterator_run(const struct bpf_program *program)
{
    struct bpf_link *link = bpf_program__attach_iter(program, NULL);
    g_autoptr(GByteArray) output = link ? iterator_read(link) : NULL;
    bpf_link__destroy(link);
    return output;
}
