#include "host/ledger/slices.h"

enum {
    MAX_SLICES = 1 << 21, // in an interval
};

struct Slices {
    Writer *writer;
    DeltaCallbacks callbacks;
    GArray *list;
    Figure dropped;
};

Slices *slices_new(Writer *writer, const DeltaCallbacks *callbacks)
{
    Slices *slices = g_new(Slices, 1);
    *slices = (Slices){ writer, *callbacks, g_array_new(false, false, sizeof(Slice)) };
    return slices;
}

void slices_free(Slices *slices)
{
    g_array_unref(slices->list);
    g_free(slices);
}

void slices_add(Slices *slices, const Slice *slice)
{
    if (slice->end_ns <= slice->start_ns)
        return;
    if (slices->list->len < MAX_SLICES)
        g_array_append_vals(slices->list, slice, 1);
    else
        slices->dropped++;
}

static SliceThreadRow *find_thread(const Slices *slices, GHashTable *threads, Slot slot)
{
    SliceThreadRow *thread = g_hash_table_lookup(threads, GUINT_TO_POINTER(slot));
    if (thread)
        return thread;
    const DeltaCallbacks *callbacks = &slices->callbacks;
    thread = g_new0(SliceThreadRow, 1);
    if (slot != SLOT_IDLE) {
        Owner owner = callbacks->owner(callbacks->data, slot);
        *thread = (SliceThreadRow){ writer_new_id(slices->writer), owner.tenant, owner.vcpu,
                                    callbacks->stalls.host_tid(callbacks->data, slot),
                                    callbacks->thread_name(callbacks->data, slot) };
    }
    g_hash_table_insert(threads, GUINT_TO_POINTER(slot), thread);
    return thread;
}

static void add_thread_row(G_GNUC_UNUSED void *slot, void *value, void *writer)
{
    const SliceThreadRow *thread = value;
    if (thread->thread && thread->slices)
        writer_add(writer, thread);
}

static void add_rows(const Slices *slices)
{
    Writer *writer = slices->writer;
    const NameId in_exit = writer_name(writer, "exit");
    const NameId states[] = {
        [THREAD_BLOCKED] = writer_name(writer, "blocked"),
        [THREAD_HALTED] = writer_name(writer, "halted"),
        [THREAD_WAITING] = writer_name(writer, "waiting"),
        [THREAD_RUNNING] = writer_name(writer, "running"),
    };
    g_autoptr(GHashTable) threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (unsigned i = 0; i < slices->list->len; i++) {
        const Slice *slice = &g_array_index(slices->list, Slice, i);
        SliceThreadRow *thread = find_thread(slices, threads, slice->slot);
        if (!thread->vcpu && (slice->exit || slice->state != THREAD_RUNNING))
            continue;
        thread->slices++;
        NameId reason =
            slice->exit ? slices->callbacks.exit_name(slices->callbacks.data, slice->exit) : 0;
        writer_add(writer,
                   &(SliceRow){ thread->thread, slice->exit ? in_exit : states[slice->state],
                                reason, slice->cpu, (Figure)slice->start_ns,
                                (Figure)(slice->end_ns - slice->start_ns) });
    }
    g_hash_table_foreach(threads, add_thread_row, writer);
}

void slices_flush(Slices *slices)
{
    if (slices->list->len)
        add_rows(slices);
    if (slices->dropped) {
        writer_count(slices->writer, "slices_dropped", slices->dropped);
        writer_warn(slices->writer, "some seconds have too many events, so their ends are missing "
                                    "from `export --format trace`");
    }
    g_array_set_size(slices->list, 0);
    slices->dropped = 0;
}
