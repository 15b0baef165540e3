#include "host/import/perf_order.h"

#include <string.h>

enum {
    RUN_BYTES = 96 * 1024, // more than any one record
    RUN_OVERHEAD_BYTES = 128,
};

typedef struct {
    uint64_t time_ns;
    const void *tag;
    size_t size; // with this header, and padded to its alignment
    uint8_t record[];
} Entry;

typedef struct {
    uint64_t serial; // keeps records of equal time in the order of the file
    size_t position;
    size_t size;
    uint8_t entries[];
} Run;

struct PerfOrder {
    PerfDeliverFunc *deliver;
    void *data;
    bool is_stopped;
    size_t limit_bytes;
    size_t held_bytes;
    Run *open;         // has room for RUN_BYTES
    uint64_t last_ns;  // in the open run
    GPtrArray *spares; // emptied runs with as much room, which malloc would give back to the kernel
    GPtrArray *heap;   // of closed runs, by their next entry
    uint64_t most_ns;  // of all records so far
    uint64_t round_ns; // most_ns, as of the end of the last round
};

PerfOrder *perf_order_new(size_t limit_bytes, PerfDeliverFunc *deliver, void *data)
{
    PerfOrder *order = g_new(PerfOrder, 1);
    *order = (PerfOrder){
        .deliver = deliver,
        .data = data,
        .limit_bytes = limit_bytes,
        .open = g_malloc0(sizeof(Run) + RUN_BYTES),
        .spares = g_ptr_array_new_with_free_func(g_free),
        .heap = g_ptr_array_new_with_free_func(g_free),
    };
    return order;
}

void perf_order_free(PerfOrder *order)
{
    g_free(order->open);
    g_ptr_array_unref(order->spares);
    g_ptr_array_unref(order->heap);
    g_free(order);
}

static const Entry *run_next(const Run *run)
{
    return (const Entry *)(run->entries + run->position);
}

static bool is_before(const Run *a, const Run *b)
{
    uint64_t a_ns = run_next(a)->time_ns, b_ns = run_next(b)->time_ns;
    return a_ns != b_ns ? a_ns < b_ns : a->serial < b->serial;
}

static void heap_push(GPtrArray *heap, Run *run)
{
    size_t at = heap->len;
    g_ptr_array_add(heap, run);
    for (; at && is_before(run, heap->pdata[(at - 1) / 2]); at = (at - 1) / 2)
        heap->pdata[at] = heap->pdata[(at - 1) / 2];
    heap->pdata[at] = run;
}

static void heap_sink_top(GPtrArray *heap)
{
    Run *run = heap->pdata[0];
    size_t at = 0;
    for (size_t child = 1; child < heap->len; at = child, child = 2 * at + 1) {
        if (child + 1 < heap->len && is_before(heap->pdata[child + 1], heap->pdata[child]))
            child++;
        if (!is_before(heap->pdata[child], run))
            break;
        heap->pdata[at] = heap->pdata[child];
    }
    heap->pdata[at] = run;
}

// A run that is nearly full keeps its room, and any other is copied.
static bool is_full(const Run *run)
{
    return run->size > RUN_BYTES / 8 * 7;
}

static void close_run(PerfOrder *order)
{
    Run *run = order->open;
    if (!run->size)
        return;
    if (!is_full(run))
        run = g_memdup2(run, sizeof(Run) + run->size);
    else if (order->spares->len)
        order->open = g_ptr_array_steal_index_fast(order->spares, 0);
    else
        order->open = g_malloc(sizeof(Run) + RUN_BYTES);
    heap_push(order->heap, run);
    order->held_bytes += run->size + RUN_OVERHEAD_BYTES;
    *order->open = (Run){ .serial = run->serial + 1 };
}

// Delivers the records up to UNTIL_NS, for as long as more than KEEP_BYTES are held.
static bool drain(PerfOrder *order, uint64_t until_ns, size_t keep_bytes)
{
    close_run(order);
    while (!order->is_stopped && order->held_bytes > keep_bytes) {
        Run *run = order->heap->pdata[0];
        const Entry *entry = run_next(run);
        if (entry->time_ns > until_ns)
            break;
        order->is_stopped = !order->deliver(entry->record, entry->tag, order->data);
        run->position += entry->size;
        if (run->position == run->size) {
            order->held_bytes -= run->size + RUN_OVERHEAD_BYTES;
            g_ptr_array_steal_index_fast(order->heap, 0);
            if (is_full(run))
                g_ptr_array_add(order->spares, run);
            else
                g_free(run);
        }
        if (order->heap->len)
            heap_sink_top(order->heap);
    }
    return !order->is_stopped;
}

bool perf_order_add(PerfOrder *order, uint64_t time_ns, const void *record, size_t size,
                    const void *tag)
{
    size_t entry_size = sizeof(Entry) + (size + 7) / 8 * 8;
    if (time_ns < order->last_ns || order->open->size + entry_size > RUN_BYTES)
        close_run(order);
    Entry *entry = (Entry *)(order->open->entries + order->open->size);
    *entry = (Entry){ .time_ns = time_ns, .tag = tag, .size = entry_size };
    memcpy(entry->record, record, size);
    order->open->size += entry_size;
    order->last_ns = time_ns;
    order->most_ns = MAX(order->most_ns, time_ns);
    if (order->held_bytes > order->limit_bytes)
        return drain(order, UINT64_MAX, order->limit_bytes / 2);
    return !order->is_stopped;
}

// Each buffer has been emptied since the last round ended, so nothing older than that can come.
bool perf_order_end_round(PerfOrder *order)
{
    uint64_t safe_ns = order->round_ns;
    order->round_ns = order->most_ns;
    return drain(order, safe_ns, 0);
}

bool perf_order_finish(PerfOrder *order)
{
    return drain(order, UINT64_MAX, 0);
}

bool perf_order_has_round(const PerfOrder *order)
{
    return order->round_ns;
}

bool perf_order_finish_rounds(PerfOrder *order)
{
    return drain(order, order->round_ns, 0);
}
