// The `counters` source: the events of -e, by tenant.
#include "host/collect/bpf/loader.h"
#include "host/collect/bpf/maps.h"
#include "host/collect/counters/counters.skel.h"
#include "host/collect/counters/event.h"
#include "host/collect/counters/shared.h"
#include "host/collect/ledger/ledger.h"
#include "host/collect/online_cpus.h"
#include "mapping/uevents.h"

#include <bpf/bpf.h>
#include <sys/ioctl.h>
#include <unistd.h>

// One event, counted on every CPU.
typedef struct {
    const char *name;
    struct perf_event_attr attr;
    GArray *fds;         // on the CPUs that were online at first, in their order
    uint64_t enabled_ns; // over all of those, as last read
    uint64_t running_ns;
} Counter;

typedef struct {
    const Collection *collection;
    CpuMap *cpus;
    GPtrArray *counters;
    struct counters_bpf *bpf;
    EventCounts *counts;
    size_t counts_length;
    Uevents *uevents;
} Counters;

static void counter_free(void *data)
{
    Counter *counter = data;
    for (unsigned i = 0; i < counter->fds->len; i++)
        close(g_array_index(counter->fds, int, i));
    g_array_unref(counter->fds);
    g_free(counter);
}

// It starts out disabled.
static Counter *counter_new(const char *name, const CpuMap *cpus, GError **error)
{
    struct perf_event_attr attr;
    if (!event_parse(name, &attr, error) || !event_check_count(name, &attr, error))
        return NULL;
    attr.sample_period = 0;
    attr.precise_ip = 0;
    attr.disabled = true;
    attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;

    Counter *counter = g_new(Counter, 1);
    *counter = (Counter){ name, attr, g_array_new(false, false, sizeof(int)) };
    for (int i = 0; i < perf_cpu_map__nr(cpus); i++) {
        int fd = event_open(&attr, perf_cpu_map__cpu(cpus, i).cpu);
        if (fd < 0) {
            event_fail(error, name, &attr, errno);
            counter_free(counter);
            return NULL;
        }
        g_array_append_val(counter->fds, fd);
    }
    return counter;
}

// The part of the time since the last call in which the event was on the PMU, over all CPUs.
static double counter_take_running_fraction(Counter *counter)
{
    Counter before = *counter;
    counter->enabled_ns = counter->running_ns = 0;
    for (unsigned i = 0; i < counter->fds->len; i++) {
        struct bpf_perf_event_value value; // laid out as the read_format asks
        if (read(g_array_index(counter->fds, int, i), &value, sizeof value) != sizeof value)
            continue;
        counter->enabled_ns += value.enabled;
        counter->running_ns += value.running;
    }
    double enabled_ns = (double)counter->enabled_ns - (double)before.enabled_ns;
    double running_ns = (double)counter->running_ns - (double)before.running_ns;
    return enabled_ns > 0 ? CLAMP(running_ns / enabled_ns, 0, 1) : 1;
}

static const Counter *counter_at(const Counters *all, unsigned event)
{
    return all->counters->pdata[event];
}

static void counters_free(void *state)
{
    Counters *all = state;
    g_clear_pointer(&all->uevents, uevents_free);
    if (all->counts)
        map_munmap(all->bpf->maps.slot_counts, all->counts);
    counters_bpf__destroy(all->bpf);
    g_ptr_array_unref(all->counters);
    perf_cpu_map__put(all->cpus);
    g_free(all);
}

static void open_counters(Counters *all)
{
    for (char **name = all->collection->settings->events; *name; name++) {
        g_autoptr(GError) fault = NULL;
        Counter *counter = counter_new(*name, all->cpus, &fault);
        if (counter)
            g_ptr_array_add(all->counters, counter);
        else
            writer_warn(all->collection->writer, "%s", fault->message);
    }
}

static bool load_program(Counters *all, bool reads_times, GError **error)
{
    counters_bpf__destroy(all->bpf);
    struct counters_bpf *bpf = all->bpf = counters_bpf__open_opts(loader_options());
    if (!bpf)
        return loader_fail("cannot open the counters' program", error);
    if (!ledger_share(all->collection->ledger, bpf->obj, error))
        return false;
    bpf->rodata->reads_times = reads_times;
    unsigned events = bpf->rodata->event_count = all->counters->len;
    all->counts_length = (size_t)events * bpf_map__max_entries(bpf->maps.ledger_threads);
    bpf_map__set_max_entries(bpf->maps.slot_counts, all->counts_length);
    bpf_map__set_max_entries(bpf->maps.events, events * libbpf_num_possible_cpus());
    return (loader_load(bpf->skeleton) && counters_bpf__attach(bpf) == 0) ||
           loader_fail("cannot load the counters' program", error);
}

static bool load(Counters *all, GError **error)
{
    if (!all->collection->ledger) {
        g_set_error(error, COLLECT_ERROR, 0, "-e: events are not counted by tenant without BPF");
        return false;
    }
    if (!load_program(all, true, NULL) && !load_program(all, false, error))
        return false;
    all->counts = map_mmap(all->bpf->maps.slot_counts);
    return all->counts || loader_fail("cannot map the counters", error);
}

static bool hand_over(const Counters *all, int cpu, unsigned event, int fd)
{
    unsigned key = cpu * all->counters->len + event;
    return bpf_map_update_elem(bpf_map__fd(all->bpf->maps.events), &key, &fd, BPF_ANY) == 0;
}

static bool hand_over_events(Counters *all, GError **error)
{
    for (int index = 0; index < perf_cpu_map__nr(all->cpus); index++) {
        int cpu = perf_cpu_map__cpu(all->cpus, index).cpu;
        for (unsigned i = 0; i < all->counters->len; i++)
            if (!hand_over(all, cpu, i, g_array_index(counter_at(all, i)->fds, int, index)))
                return loader_fail("cannot give a counter to BPF", error);
    }
    return true;
}

static void *counters_open(Collection *collection, GError **error)
{
    if (!collection->settings->events)
        return NULL;
    Counters *all = g_new(Counters, 1);
    *all =
        (Counters){ collection, online_cpus_list(), g_ptr_array_new_with_free_func(counter_free) };
    open_counters(all);
    if (all->counters->len && load(all, error) && hand_over_events(all, error))
        return all;
    counters_free(all);
    return NULL;
}

// Records what the running thread has counted since it got the CPU.
static void settle(const Counters *all, int cpu)
{
    LIBBPF_OPTS(bpf_test_run_opts, options, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);
    bpf_prog_test_run_opts(bpf_program__fd(all->bpf->progs.count_now), &options);
}

static void counters_read(void *state, G_GNUC_UNUSED const Tick *tick)
{
    Counters *all = state;
    for (int i = 0; i < perf_cpu_map__nr(all->cpus); i++)
        settle(all, perf_cpu_map__cpu(all->cpus, i).cpu);
}

// A CPU that comes online has no event, even if it had one before. The map keeps the new one open.
static void count_on_new_cpu(const Counters *all, int cpu, unsigned event)
{
    const Counter *counter = counter_at(all, event);
    int fd = event_open(&counter->attr, cpu);
    if (fd >= 0 && hand_over(all, cpu, event, fd)) {
        settle(all, cpu);
        ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
    } else if (errno != ENODEV) {
        writer_warn_onward(all->collection->writer, 0, "%s is not counted on CPU %d: %s",
                           counter->name, cpu, g_strerror(errno));
    }
    if (fd >= 0)
        close(fd);
}

static void on_uevent(const char *message, G_GNUC_UNUSED size_t size, void *state)
{
    Counters *all = state;
    int cpu = message ? online_cpu_of_uevent(message) : -1;
    if (cpu < 0)
        return;
    for (unsigned i = 0; i < all->counters->len; i++)
        count_on_new_cpu(all, cpu, i);
    perf_cpu_map__put(all->cpus);
    all->cpus = online_cpus_list();
}

static Figure take(__u64 *figure) // NOLINT(readability-non-const-parameter): it is written.
{
    return (Figure)__atomic_exchange_n(figure, 0, __ATOMIC_RELAXED);
}

static void take_counts(const Counters *all, Slot slot, unsigned event, double running_fraction)
{
    EventCounts *counts = &all->counts[(size_t)slot * all->counters->len + event];
    if (!counts->enabled_ns)
        return;
    Writer *writer = all->collection->writer;
    CounterRow row = { ledger_owner(all->collection->ledger, slot).tenant,
                       writer_name(writer, counter_at(all, event)->name), take(&counts->count) };
    Figure missed_ns = take(&counts->missed_ns);
    row.enabled_ns = take(&counts->enabled_ns);
    row.running_ns = (Figure)((double)MAX(row.enabled_ns - missed_ns, 0) * running_fraction);
    writer_add(writer, &row);
}

static void take_all_counts(void *state)
{
    const Counters *all = state;
    unsigned events = all->counters->len;
    // Where BPF cannot tell when an event was on the PMU, each tenant gets the host's mean.
    bool has_times = all->bpf->rodata->reads_times;
    double fractions[MAX_EVENTS];
    for (unsigned i = 0; i < events; i++)
        fractions[i] = has_times ? 1 : counter_take_running_fraction(all->counters->pdata[i]);

    for (Slot slot = 0; (size_t)slot * events < all->counts_length; slot++)
        for (unsigned i = 0; i < events; i++)
            take_counts(all, slot, i, fractions[i]);
}

static void counters_start(void *state)
{
    Counters *all = state;
    counters_read(all, NULL);
    for (unsigned i = 0; i < all->counters->len; i++)
        for (unsigned j = 0; j < counter_at(all, i)->fds->len; j++)
            ioctl(g_array_index(counter_at(all, i)->fds, int, j), PERF_EVENT_IOC_ENABLE, 0);
    ledger_watch(all->collection->ledger, &(LedgerWatcher){ all, take_all_counts });
    all->uevents = uevents_new(on_uevent, all);
}

static void counters_flush(void *state, G_GNUC_UNUSED const Tick *tick)
{
    take_all_counts(state);
}

const Source counters_source = {
    .name = "counters",
    .uses = PART_LEDGER,
    .open = counters_open,
    .start = counters_start,
    .read = counters_read,
    .flush = counters_flush,
    .free = counters_free,
};
