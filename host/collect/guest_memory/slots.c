#include "host/collect/guest_memory/slots.h"

#include "host/collect/bpf/loader.h"
#include "host/collect/guest_memory/slots.skel.h"
#include "host/collect/guest_memory/view.h"

#include <bpf/bpf.h>
#include <unistd.h>

enum {
    FRESH_US = G_USEC_PER_SEC / 2
};

struct SlotTable {
    GMutex lock;
    struct slots_bpf *bpf; // loaded by the first thread that asks
    GByteArray *records;
    int64_t read_us;
};

SlotTable *slot_table_new(void)
{
    SlotTable *table = g_atomic_rc_box_new0(SlotTable);
    g_mutex_init(&table->lock);
    table->records = g_byte_array_new();
    return table;
}

SlotTable *slot_table_ref(SlotTable *table)
{
    return g_atomic_rc_box_acquire(table);
}

static void table_clear(void *data)
{
    SlotTable *table = data;
    slots_bpf__destroy(table->bpf);
    g_byte_array_unref(table->records);
    g_mutex_clear(&table->lock);
}

void slot_table_unref(SlotTable *table)
{
    g_atomic_rc_box_release_full(table, table_clear);
}

static bool read_records(SlotTable *table, GError **error)
{
    if (!table->bpf)
        table->bpf = slots_bpf__open_and_load();
    if (!table->bpf || slots_bpf__attach(table->bpf) != 0)
        return loader_fail("cannot load the program that finds its RAM", error);
    int fd = bpf_iter_create(bpf_link__fd(table->bpf->links.list_slots));
    if (fd < 0)
        return loader_fail("cannot find its RAM", error);

    g_byte_array_set_size(table->records, 0);
    uint8_t bytes[4096];
    for (ssize_t count; (count = read(fd, bytes, sizeof bytes)) != 0;) {
        if (count > 0)
            g_byte_array_append(table->records, bytes, count);
        else if (errno != EAGAIN) // which only says that many files had nothing to show
            break;
    }
    close(fd);
    table->read_us = g_get_monotonic_time();
    return true;
}

static GArray *list_slots(SlotTable *table, pid_t host_pid, uint64_t *generation, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->lock);
    if (g_get_monotonic_time() - table->read_us > FRESH_US && !read_records(table, error))
        return NULL;
    GArray *slots = g_array_new(false, false, sizeof(GuestSlot));
    const SlotRecord *records = (const SlotRecord *)table->records->data;
    for (size_t i = 0; i < table->records->len / sizeof *records; i++) {
        if ((pid_t)records[i].host_pid == host_pid) {
            g_array_append_val(slots, records[i].slot);
            *generation = records[i].generation;
        }
    }
    return slots;
}

GuestMemory *slot_table_open_memory(SlotTable *table, pid_t host_pid, uint64_t *generation,
                                    GError **error)
{
    g_autoptr(GArray) slots = list_slots(table, host_pid, generation, error);
    if (!slots)
        return NULL;
    if (!slots->len) {
        g_set_error(error, GUEST_MEMORY_ERROR, 0,
                    "KVM shows no RAM for it, or KVM's module has no BTF");
        return NULL;
    }
    return guest_memory_new(host_pid, (const GuestSlot *)slots->data, slots->len, error);
}
