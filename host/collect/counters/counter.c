#include "host/collect/counters/counter.h"

#include <perf/cpumap.h>
#include <perf/evsel.h>
#include <sys/ioctl.h>

struct Counter {
    char *name;
    struct perf_evsel *event;
    int *fds;
    int cpu_count;
    uint64_t enabled_ns; // over all CPUs, as last read
    uint64_t running_ns;
};

// Perf's id of the event behind one of our descriptors, or 0 if it is something else.
static uint64_t read_event_id(const char *number)
{
    g_autofree char *path = g_build_filename("/proc/self/fd", number, NULL);
    g_autofree char *target = g_file_read_link(path, NULL);
    uint64_t id = 0;
    if (g_strcmp0(target, "anon_inode:[perf_event]") == 0)
        ioctl((int)g_ascii_strtoll(number, NULL, 10), PERF_EVENT_IOC_ID, &id);
    return id;
}

// BPF needs the descriptors, which libperf keeps to itself. But it tells their ids.
static void find_fds(Counter *counter)
{
    int cpu_count = counter->cpu_count;
    g_autofree uint64_t *ids = g_new(uint64_t, cpu_count);
    counter->fds = g_new(int, cpu_count);
    for (int i = 0; i < cpu_count; i++) {
        struct perf_counts_values values = { 0 };
        perf_evsel__read(counter->event, i, 0, &values);
        ids[i] = values.values[3];
        counter->fds[i] = -1;
    }
    g_autoptr(GDir) folder = g_dir_open("/proc/self/fd", 0, NULL);
    for (const char *number; folder && (number = g_dir_read_name(folder));) {
        uint64_t id = read_event_id(number);
        for (int i = 0; id && i < cpu_count; i++)
            if (ids[i] == id)
                counter->fds[i] = (int)g_ascii_strtoll(number, NULL, 10);
    }
}

Counter *counter_new(const char *name, struct perf_cpu_map *cpus, GError **error)
{
    struct perf_event_attr attr;
    if (!event_parse(name, &attr, error) || !event_check_count(name, &attr, error))
        return NULL;
    attr.sample_period = 0;
    attr.precise_ip = 0;
    attr.disabled = true;
    attr.read_format =
        PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_ID;

    Counter *counter = g_new(Counter, 1);
    *counter = (Counter){ g_strdup(name), perf_evsel__new(&attr) };
    int status = perf_evsel__open(counter->event, cpus, NULL);
    if (status != 0) {
        event_fail(error, name, &attr, -status);
        counter_free(counter);
        return NULL;
    }
    counter->cpu_count = perf_cpu_map__nr(cpus);
    find_fds(counter);
    return counter;
}

void counter_free(Counter *counter)
{
    perf_evsel__close(counter->event);
    perf_evsel__delete(counter->event);
    g_free(counter->fds);
    g_free(counter->name);
    g_free(counter);
}

const char *counter_name(const Counter *counter)
{
    return counter->name;
}

void counter_enable(Counter *counter)
{
    perf_evsel__enable(counter->event);
}

double counter_take_running_fraction(Counter *counter)
{
    Counter before = *counter;
    counter->enabled_ns = counter->running_ns = 0;
    for (int i = 0; i < counter->cpu_count; i++) {
        struct perf_counts_values values = { 0 };
        perf_evsel__read(counter->event, i, 0, &values);
        counter->enabled_ns += values.ena;
        counter->running_ns += values.run;
    }
    double enabled_ns = (double)counter->enabled_ns - (double)before.enabled_ns;
    double running_ns = (double)counter->running_ns - (double)before.running_ns;
    return enabled_ns > 0 ? CLAMP(running_ns / enabled_ns, 0, 1) : 1;
}

int counter_open_on(const Counter *counter, int cpu)
{
    return event_open(perf_evsel__attr(counter->event), cpu);
}

int counter_fd(const Counter *counter, int cpu_index)
{
    return counter->fds[cpu_index];
}
