#include "host/collect/guest_memory/memslots.h"

#include "host/collect/bpf/loader.h"
#include "host/collect/bpf/maps.h"
#include "host/collect/guest_memory/memslots.skel.h"
#include "host/collect/guest_memory/view.h"

enum {
    FRESH_US = G_USEC_PER_SEC / 2
};

struct MemslotTable {
    GMutex lock;
    struct memslots_bpf *bpf; // loaded by the first thread that asks
    GByteArray *records;
    int64_t read_us;
};

MemslotTable *memslot_table_new(void)
{
    MemslotTable *table = g_atomic_rc_box_new0(MemslotTable);
    g_mutex_init(&table->lock);
    table->records = g_byte_array_new();
    return table;
}

MemslotTable *memslot_table_ref(MemslotTable *table)
{
    return g_atomic_rc_box_acquire(table);
}

static void table_clear(void *data)
{
    MemslotTable *table = data;
    memslots_bpf__destroy(table->bpf);
    g_byte_array_unref(table->records);
    g_mutex_clear(&table->lock);
}

void memslot_table_unref(MemslotTable *table)
{
    g_atomic_rc_box_release_full(table, table_clear);
}

static bool read_records(MemslotTable *table, GError **error)
{
    if (!table->bpf)
        table->bpf = memslots_bpf__open_and_load();
    if (!table->bpf || memslots_bpf__attach(table->bpf) != 0)
        return loader_fail("cannot load the program that finds its RAM", error);
    GByteArray *records = iterator_read(table->bpf->links.list_memslots);
    if (!records)
        return loader_fail("cannot find its RAM", error);
    g_byte_array_unref(table->records);
    table->records = records;
    table->read_us = g_get_monotonic_time();
    return true;
}

static GArray *list_memslots(MemslotTable *table, pid_t host_pid, uint64_t *generation,
                             GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->lock);
    if (g_get_monotonic_time() - table->read_us > FRESH_US && !read_records(table, error))
        return NULL;
    GArray *memslots = g_array_new(false, false, sizeof(GuestMemslot));
    const MemslotRecord *records = (const MemslotRecord *)table->records->data;
    for (size_t i = 0; i < table->records->len / sizeof *records; i++) {
        if ((pid_t)records[i].host_pid == host_pid) {
            g_array_append_val(memslots, records[i].slot);
            *generation = records[i].generation;
        }
    }
    return memslots;
}

GuestMemory *memslot_table_open_memory(MemslotTable *table, pid_t host_pid, uint64_t *generation,
                                       GError **error)
{
    g_autoptr(GArray) memslots = list_memslots(table, host_pid, generation, error);
    if (!memslots)
        return NULL;
    if (!memslots->len) {
        g_set_error(error, GUEST_MEMORY_ERROR, 0,
                    "KVM shows no RAM for it, or KVM's module has no BTF");
        return NULL;
    }
    return guest_memory_new(host_pid, (const GuestMemslot *)memslots->data, memslots->len, error);
}
