#include "host/collect/interpreters/walker.h"

#include "host/collect/bpf/loader.h"
#include "host/collect/bpf/maps.h"
#include "host/collect/interpreters/call.h"
#include "host/collect/interpreters/known_processes.h"
#include "host/collect/interpreters/walker.skel.h"
#include "host/resolve/interpreted_frames.h"
#include "host/resolve/resolver.h"

enum {
    MAX_NOTES = 8
};

struct Walker {
    const Collection *collection;
    const struct bpf_object *sampler;
    bool is_on_tracepoint;
    unsigned ring_bytes;
    GPtrArray *noted; // the names of the interpreters that cannot be walked

    // These come with the first interpreter.
    bool has_tried_loading;
    struct walker_bpf *bpf;
    struct ring_buffer *ring;
    KnownProcesses *known;
    GQueue *records;      // for each CPU, the WalkerRecords that wait for their samples
    size_t waiting_bytes; // of their items
    int cpu_count;
};

// While the reader of samples lags, the rest stay in the ring, and BPF counts those that it loses.
static bool has_room(const Walker *walker)
{
    return walker->waiting_bytes < walker->ring_bytes;
}

static int on_record(void *data, void *bytes, size_t size)
{
    Walker *walker = data;
    const WalkerRecord *record = bytes;
    g_queue_push_tail(&walker->records[record->cpu], g_memdup2(record, size));
    walker->waiting_bytes += record->size;
    return has_room(walker) ? 0 : -1;
}

static bool load(Walker *walker, GError **error)
{
    struct walker_bpf *bpf = walker->bpf = walker_bpf__open();
    if (!bpf)
        return loader_fail("cannot open their walker", error);
    bpf_map__set_max_entries(bpf->maps.stacks, walker->ring_bytes);
    bpf_program__set_autoload(bpf->progs.walk, !walker->is_on_tracepoint);
    bpf_program__set_autoload(bpf->progs.walk_tracepoint, walker->is_on_tracepoint);
    int calls = bpf_object__find_map_fd_by_name(walker->sampler, "walker_calls");
    if (bpf_map__reuse_fd(bpf->maps.walker_calls, calls) != 0 || walker_bpf__load(bpf) != 0)
        return loader_fail("cannot load their walker", error);

    walker->cpu_count = libbpf_num_possible_cpus();
    walker->records = g_new0(GQueue, walker->cpu_count);
    walker->ring = ring_buffer__new(bpf_map__fd(bpf->maps.stacks), on_record, walker, NULL);
    const struct bpf_map *slots = bpf_object__find_map_by_name(walker->sampler, "walkers");
    int slot = 0;
    int program =
        bpf_program__fd(walker->is_on_tracepoint ? bpf->progs.walk_tracepoint : bpf->progs.walk);
    if (!walker->ring ||
        bpf_map__update_elem(slots, &slot, sizeof slot, &program, sizeof program, BPF_ANY) != 0)
        return loader_fail("cannot attach their walker", error);
    walker->known = known_processes_new(bpf->maps.interpreters);
    return true;
}

static void note_unknown(Walker *walker, const FoundInterpreter *found)
{
    const char *name = found->file.name;
    if (walker->noted->len == MAX_NOTES ||
        g_ptr_array_find_with_equal_func(walker->noted, name, g_str_equal, NULL))
        return;
    g_ptr_array_add(walker->noted, g_strdup(name));
    writer_warn_onward(
        walker->collection->writer, found->tenant,
        "%s is %s, which virtprof cannot read, so its stacks have only native frames", found->path,
        name);
}

static void on_interpreter(const FoundInterpreter *found, void *data)
{
    Walker *walker = data;
    Writer *writer = walker->collection->writer;
    if (found->file.interpreter.kind == INTERPRETER_NONE) {
        note_unknown(walker, found);
        return;
    }
    g_autoptr(GError) fault = NULL;
    if (!walker->has_tried_loading && !load(walker, &fault))
        writer_warn_onward(writer, 0, "interpreters' stacks have only native frames: %s",
                           fault->message);
    walker->has_tried_loading = true;
    if (walker->known && !known_processes_put(walker->known, found))
        writer_count(writer, "interpreters_refused", 1);
}

Walker *walker_new(const Collection *collection, const struct bpf_object *sampler,
                   bool is_on_tracepoint, unsigned ring_bytes)
{
    Walker *walker = g_new(Walker, 1);
    *walker = (Walker){ collection, sampler, is_on_tracepoint, ring_bytes,
                        g_ptr_array_new_with_free_func(g_free) };
    resolver_watch_interpreters(collection->resolver, on_interpreter, walker);
    return walker;
}

void walker_free(Walker *walker)
{
    resolver_watch_interpreters(walker->collection->resolver, NULL, NULL);
    for (int cpu = 0; cpu < walker->cpu_count; cpu++)
        g_queue_clear_full(&walker->records[cpu], g_free);
    g_free(walker->records);
    g_clear_pointer(&walker->known, known_processes_free);
    ring_buffer__free(walker->ring);
    walker_bpf__destroy(walker->bpf);
    g_ptr_array_unref(walker->noted);
    g_free(walker);
}

GBytes *walker_take(Walker *walker, int cpu, uint64_t time_ns)
{
    if (!walker->ring)
        return NULL;
    if (has_room(walker))
        ring_buffer__consume(walker->ring);
    GQueue *queue = &walker->records[cpu];
    for (WalkerRecord *record; (record = g_queue_peek_head(queue)) && record->time_ns <= time_ns;) {
        g_queue_pop_head(queue);
        walker->waiting_bytes -= record->size;
        if (record->time_ns == time_ns)
            return g_bytes_new_with_free_func(record + 1, record->size, g_free, record);
        // Its sample was read before the walk had ended.
        writer_count(walker->collection->writer, INTERPRETED_STACKS_LOST, 1);
        g_free(record);
    }
    return NULL;
}

void walker_count_losses(Walker *walker)
{
    if (walker->ring)
        take_lost_count(walker->collection->writer, INTERPRETED_STACKS_LOST,
                        &walker->bpf->bss->lost_stacks);
}
