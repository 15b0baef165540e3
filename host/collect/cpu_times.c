#include "host/collect/cpu_times.h"

#include "host/collect/source.h"
#include "mapping/kernel_file.h"

#include <unistd.h>

enum {
    MAX_CPUS = 8192
};

// The figures of a "cpuN" line.
enum {
    USER,
    NICE,
    SYSTEM,
    IDLE,
    IOWAIT,
    IRQ,
    SOFTIRQ,
    STEAL,
    FIELD_COUNT
};

typedef struct {
    uint64_t last_reading; // in which it was online; 0 if in none
    int64_t idle_ns;
    int64_t steal_ns;
} Cpu;

struct CpuTimes {
    Writer *writer;
    const char *topology;
    GArray *cpus;
    uint64_t reading;
    char *proc_stat; // the last reading, which the flush turns into rows
};

CpuTimes *cpu_times_new(Writer *writer, const char *topology)
{
    CpuTimes *times = g_new(CpuTimes, 1);
    *times = (CpuTimes){ writer, topology, g_array_new(false, true, sizeof(Cpu)), 0 };
    return times;
}

void cpu_times_free(CpuTimes *times)
{
    g_array_unref(times->cpus);
    g_free(times->proc_stat);
    g_free(times);
}

static Figure find_node(const char *folder)
{
    g_autoptr(GDir) directory = g_dir_open(folder, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        if (g_str_has_prefix(name, "node"))
            return g_ascii_strtoll(name + strlen("node"), NULL, 10);
    }
    return UNKNOWN;
}

static void put_topology(const CpuTimes *times, unsigned number)
{
    g_autofree char *folder = g_strdup_printf("%s/cpu%u", times->topology, number);
    Figure core = kernel_file_number(UNKNOWN, "%s/topology/core_id", folder);
    Figure package = kernel_file_number(UNKNOWN, "%s/topology/physical_package_id", folder);
    writer_put(times->writer, "cpu", field_figure("cpu", number), field_figure("core", core),
               field_figure("package", package), field_figure("node", find_node(folder)));
}

// The kernel counts in ticks, so a rise can exceed the interval. The excess is kept for the next.
static int64_t take_rise(int64_t *counted_ns, int64_t now_ns, int64_t wall_ns)
{
    int64_t rise_ns = CLAMP(now_ns - *counted_ns, 0, wall_ns);
    *counted_ns += rise_ns;
    return rise_ns;
}

static void update_cpu(CpuTimes *times, unsigned number, Cpu now, int64_t wall_ns)
{
    if (number >= times->cpus->len)
        g_array_set_size(times->cpus, number + 1);
    Cpu *cpu = &g_array_index(times->cpus, Cpu, number);
    if (cpu->last_reading == 0 || cpu->last_reading + 1 != now.last_reading) {
        if (times->reading > 1)
            writer_warn(times->writer, "CPU %u came online during the recording", number);
        put_topology(times, number);
        *cpu = now;
        return;
    }
    cpu->last_reading = now.last_reading;
    writer_add(times->writer, &(CpuTimeRow){
                                  .cpu = number,
                                  .wall_ns = wall_ns,
                                  .idle_ns = take_rise(&cpu->idle_ns, now.idle_ns, wall_ns),
                                  .steal_ns = take_rise(&cpu->steal_ns, now.steal_ns, wall_ns),
                              });
}

void cpu_times_update(CpuTimes *times, const char *proc_stat, int64_t wall_ns)
{
    int64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
    times->reading++;
    for (char *next = strstr(proc_stat, "\ncpu"); next; next = strstr(next, "\ncpu")) {
        uint64_t number = g_ascii_strtoull(next + strlen("\ncpu"), &next, 10);
        int64_t ns[FIELD_COUNT];
        for (int i = 0; i < FIELD_COUNT; i++)
            ns[i] = g_ascii_strtoll(next, &next, 10) * tick_ns;
        if (number < MAX_CPUS)
            update_cpu(times, (unsigned)number,
                       (Cpu){ times->reading, ns[IDLE] + ns[IOWAIT], ns[STEAL] }, wall_ns);
    }
    for (unsigned i = 0; i < times->cpus->len; i++) {
        uint64_t last_reading = g_array_index(times->cpus, Cpu, i).last_reading;
        if (last_reading != 0 && last_reading + 1 == times->reading)
            writer_warn(times->writer, "CPU %u went offline during the recording", i);
    }
}

static void *cpu_times_open(Collection *collection, GError **error G_GNUC_UNUSED)
{
    return cpu_times_new(collection->writer, "/sys/devices/system/cpu");
}

static void cpu_times_read(void *state, const Tick *tick G_GNUC_UNUSED)
{
    CpuTimes *times = state;
    times->proc_stat = kernel_file_read(NULL, "/proc/stat");
}

static void cpu_times_flush(void *state, const Tick *tick)
{
    CpuTimes *times = state;
    if (times->proc_stat)
        cpu_times_update(times, times->proc_stat, tick->end_ns - tick->start_ns);
    g_clear_pointer(&times->proc_stat, g_free);
}

static void cpu_times_start(void *state)
{
    cpu_times_read(state, NULL);
    cpu_times_flush(state, &(Tick){ 0 });
}

const Source cpu_times_source = {
    .name = "cpu-times",
    .is_required = true,
    .open = cpu_times_open,
    .start = cpu_times_start,
    .read = cpu_times_read,
    .flush = cpu_times_flush,
    .free = (GDestroyNotify)cpu_times_free,
};
