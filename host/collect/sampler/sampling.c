#include "host/collect/sampler/sampling.h"

#include "host/collect/counters/event.h"
#include "host/collect/online_cpus.h"
#include "mapping/kernel_file.h"

struct Sampling {
    const Collection *collection;
    const char *name;
    struct perf_event_attr asked; // with its modifiers
    struct perf_event_attr opened;
    char *cpu_list; // that of -C, or else that of nohz_full
    CpuMap *listed_cpus;
};

// The first of the events that this host has drives the sampler. The counters warn of the others.
static const char *choose_event(const CollectSettings *settings, struct perf_event_attr *event)
{
    char **name = settings->events;
    while (name && *name && !(event_parse(*name, event, NULL) && event_try(*name, event, NULL)))
        name++;
    const char *chosen = name && *name ? *name : "cpu-clock";
    event_parse(chosen, event, NULL);
    if (event_is_clock(event))
        event->sample_period = NS_PER_S / settings->sample_hz;
    else if (settings->sample_period)
        event->sample_period = settings->sample_period;
    return chosen;
}

Sampling *sampling_new(const Collection *collection)
{
    const CollectSettings *settings = collection->settings;
    Sampling *sampling = g_new0(Sampling, 1);
    sampling->collection = collection;
    sampling->name = choose_event(settings, &sampling->asked);
    struct perf_event_attr *opened = &sampling->opened;
    *opened = sampling->asked;
    if (event_is_clock(opened)) {
        // The kernel would judge a guest's sample by the host's registers.
        opened->exclude_user = opened->exclude_kernel = false;
        opened->exclude_guest = opened->exclude_host = false;
        if (settings->sample_period)
            writer_warn(collection->writer,
                        "-c does not apply to %s" HINT "set a clock's rate with -F",
                        sampling->name);
    }

    sampling->cpu_list = g_strdup(settings->sample_cpus)
                             ?: kernel_file_read(NULL, "/sys/devices/system/cpu/nohz_full");
    if (sampling->cpu_list)
        sampling->listed_cpus = perf_cpu_map__new(g_strstrip(sampling->cpu_list));
    return sampling;
}

void sampling_free(Sampling *sampling)
{
    perf_cpu_map__put(sampling->listed_cpus);
    g_free(sampling->cpu_list);
    g_free(sampling);
}

const struct perf_event_attr *sampling_event(const Sampling *sampling)
{
    return &sampling->opened;
}

bool sampling_has_cpu(const Sampling *sampling, int cpu)
{
    bool is_listed = perf_cpu_map__has(sampling->listed_cpus, (struct perf_cpu){ cpu });
    return sampling->collection->settings->sample_cpus ? is_listed : !is_listed;
}

static unsigned count_online(const Sampling *sampling, bool are_sampled)
{
    g_autoptr(CpuMap) online = online_cpus_list();
    unsigned count = 0;
    for (int i = 0; i < perf_cpu_map__nr(online); i++)
        count += sampling_has_cpu(sampling, perf_cpu_map__cpu(online, i).cpu) == are_sampled;
    return count;
}

unsigned sampling_count_cpus(const Sampling *sampling)
{
    return count_online(sampling, true);
}

bool sampling_wants(const Sampling *sampling, const Sample *sample)
{
    const struct perf_event_attr *asked = &sampling->asked;
    bool is_user = sample->space == SPACE_HOST_USER || sample->space == SPACE_GUEST_USER;
    bool is_excluded = (is_user ? asked->exclude_user : asked->exclude_kernel) ||
                       (sample_is_guest(sample) ? asked->exclude_guest : asked->exclude_host);
    // A PMU has counted only what was asked for, though its interrupt may come a little later.
    return sampling_has_cpu(sampling, sample->cpu) && (!is_excluded || event_is_hardware(asked));
}

static void describe_cpus(const Sampling *sampling)
{
    Writer *writer = sampling->collection->writer;
    if (sampling->collection->settings->sample_cpus) {
        writer_set_meta(writer, field_text("sampled_cpus", sampling->cpu_list));
        writer_warn_onward(
            writer, 0,
            "only the CPUs of -C (%s) are sampled: what runs on the others has times, "
            "waits and exits, but no functions",
            sampling->cpu_list);
    } else {
        writer_set_meta(writer, field_text("unsampled_cpus", sampling->cpu_list));
        writer_warn_onward(
            writer, 0,
            "the nohz_full CPUs (%s) are not sampled: what runs there, such as a pinned "
            "vCPU, has times, waits and exits, but no functions" HINT
            "-C all samples them too, and so interrupts them",
            sampling->cpu_list);
    }
}

void sampling_describe(const Sampling *sampling)
{
    const Collection *collection = sampling->collection;
    const struct perf_event_attr *event = &sampling->opened;
    writer_set_meta(collection->writer, field_text("sample_event", sampling->name));
    writer_set_meta(collection->writer,
                    event_is_clock(event)
                        ? field_figure("sample_hz", collection->settings->sample_hz)
                        : field_figure("sample_period", (Figure)event->sample_period));
    if (count_online(sampling, false))
        describe_cpus(sampling);
}
