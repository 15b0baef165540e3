// What virtprof itself takes in user space and system calls, with its children, and what libvirt
// spends on its requests.

#include "host/collect/source.h"
#include "mapping/kernel_file.h"
#include "mapping/tenant_map.h"

#include <sys/resource.h>

typedef struct {
    const Collection *collection;
    Writer *writer;
    int64_t cpu_ns;
    int64_t libvirtd_ns;
    int64_t peak_bytes;
} OwnCost;

static int64_t cpu_ns_of(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * NS_PER_S +
           (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * 1000;
}

// Not ru_maxrss, which survives exec and so may be that of whoever started us.
static int64_t read_peak_bytes(void)
{
    g_autofree char *status = kernel_file_read(NULL, "/proc/self/status");
    const char *kibibytes = status ? kernel_text_find(status, "VmHWM") : NULL;
    return kibibytes ? g_ascii_strtoll(kibibytes, NULL, 10) * 1024 : 0;
}

static void count_cpu(OwnCost *cost)
{
    struct rusage self, children;
    getrusage(RUSAGE_SELF, &self);
    getrusage(RUSAGE_CHILDREN, &children);
    LibvirtCpu libvirt = tenant_map_libvirt_cpu(cost->collection->tenants);
    int64_t cpu_ns = cpu_ns_of(&self) + cpu_ns_of(&children) + libvirt.child_ns + libvirt.daemon_ns;
    writer_count(cost->writer, "own_cpu_ns", MAX(cpu_ns - cost->cpu_ns, 0));
    cost->cpu_ns = cpu_ns;
    if (libvirt.daemon_ns > cost->libvirtd_ns)
        writer_count(cost->writer, "libvirtd_cpu_ns", libvirt.daemon_ns - cost->libvirtd_ns);
    cost->libvirtd_ns = libvirt.daemon_ns;
}

// Counts are summed over a window, so the peak is stored as its rises.
static void count_memory(OwnCost *cost)
{
    int64_t peak_bytes = MAX(read_peak_bytes(), cost->peak_bytes);
    writer_count(cost->writer, "own_peak_memory_bytes", peak_bytes - cost->peak_bytes);
    cost->peak_bytes = peak_bytes;
}

static void own_cost_flush(void *cost, const Tick *tick)
{
    count_cpu(cost);
    if (tick->ends_detail)
        count_memory(cost);
}

static void own_cost_finish(void *cost)
{
    count_cpu(cost);
    count_memory(cost);
}

static void *own_cost_open(Collection *collection, G_GNUC_UNUSED GError **error)
{
    OwnCost *cost = g_new0(OwnCost, 1);
    cost->collection = collection;
    cost->writer = collection->writer;
    return cost;
}

const Source own_cost_source = {
    .name = "own-cost",
    .is_required = true,
    .is_outermost = true,
    .open = own_cost_open,
    .flush = own_cost_flush,
    .finish = own_cost_finish,
    .free = g_free,
};
