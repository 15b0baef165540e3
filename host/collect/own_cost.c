// What virtprof itself takes in user space and system calls, its children included.

#include "host/collect/source.h"

#include <sys/resource.h>

typedef struct {
    Writer *writer;
    int64_t cpu_ns;
    int64_t peak_bytes;
} OwnCost;

static int64_t cpu_ns_of(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * NS_PER_S +
           (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * 1000;
}

// Counts are summed over a window, so the peak is stored as its rises.
static void own_cost_count(void *state)
{
    OwnCost *cost = state;
    struct rusage self, children;
    getrusage(RUSAGE_SELF, &self);
    getrusage(RUSAGE_CHILDREN, &children);
    int64_t cpu_ns = cpu_ns_of(&self) + cpu_ns_of(&children);
    int64_t peak_bytes = self.ru_maxrss * 1024;

    writer_count(cost->writer, "own_cpu_ns", MAX(cpu_ns - cost->cpu_ns, 0));
    writer_count(cost->writer, "own_peak_memory_bytes", MAX(peak_bytes - cost->peak_bytes, 0));
    cost->cpu_ns = cpu_ns;
    cost->peak_bytes = peak_bytes;
}

static void own_cost_flush(void *state, G_GNUC_UNUSED const Tick *tick)
{
    own_cost_count(state);
}

static void *own_cost_open(Collection *collection, G_GNUC_UNUSED GError **error)
{
    OwnCost *cost = g_new0(OwnCost, 1);
    cost->writer = collection->writer;
    return cost;
}

const Source own_cost_source = {
    .name = "own-cost",
    .is_required = true,
    .open = own_cost_open,
    .flush = own_cost_flush,
    .finish = own_cost_count,
    .free = g_free,
};
