#include "host/collect/sampler/perf_rings.h"

#include "host/collect/counters/event.h"

#include <perf/core.h>
#include <perf/cpumap.h>
#include <perf/evlist.h>
#include <perf/evsel.h>
#include <perf/mmap.h>
#include <perf/threadmap.h>
#include <time.h>

// For each CPU. libperf has no descriptor to watch, so a ring must last from one drain to the next.
enum {
    RECORD_PAGES = 64,
    SAMPLE_PAGES = 128,
    STACK_COPY_PAGES = 1024,
};

struct PerfRings {
    struct perf_evlist *list;
};

static struct perf_event_attr with_records(const struct perf_event_attr *sampling)
{
    struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY };
    if (sampling)
        attr = *sampling;
    attr.size = sizeof attr;
    attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
    attr.disabled = attr.sample_id_all = true;
    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = attr.ksymbol = true;
    attr.use_clockid = true;
    attr.clockid = CLOCK_MONOTONIC;
    return attr;
}

static int count_pages(const struct perf_event_attr *sampling)
{
    if (!sampling)
        return RECORD_PAGES;
    return sampling->sample_stack_user ? STACK_COPY_PAGES : SAMPLE_PAGES;
}

static int log_libperf(G_GNUC_UNUSED enum libperf_print_level level, const char *format,
                       va_list arguments)
{
    g_logv("libperf", G_LOG_LEVEL_DEBUG, format, arguments);
    return 0;
}

PerfRings *perf_rings_new(const struct perf_event_attr *sampling, GError **error)
{
    libperf_init(log_libperf);
    struct perf_event_attr attr = with_records(sampling);
    struct perf_cpu_map *cpus = event_list_cpus();
    struct perf_thread_map *threads = perf_thread_map__new_dummy();
    PerfRings *rings = g_new0(PerfRings, 1);
    rings->list = perf_evlist__new();
    perf_evlist__add(rings->list, perf_evsel__new(&attr));
    perf_evlist__set_maps(rings->list, cpus, threads);
    perf_thread_map__put(threads);
    perf_cpu_map__put(cpus);

    int status = perf_evlist__open(rings->list);
    if (status == 0 && perf_evlist__mmap(rings->list, count_pages(sampling)) != 0)
        status = -errno;
    if (status == 0)
        return rings;
    event_fail(error, "samples", &attr, -status);
    perf_rings_free(rings);
    return NULL;
}

void perf_rings_free(PerfRings *rings)
{
    perf_evlist__delete(rings->list);
    g_free(rings);
}

void perf_rings_enable(PerfRings *rings)
{
    perf_evlist__enable(rings->list);
}

void perf_rings_disable(PerfRings *rings)
{
    perf_evlist__disable(rings->list);
}

static int64_t record_time(const union perf_event *record)
{
    if (record->header.type == PERF_RECORD_SAMPLE)
        return (int64_t)((const PerfSample *)record)->id.time_ns;
    const PerfSampleId *end = (const PerfSampleId *)((const char *)record + record->header.size);
    return (int64_t)end[-1].time_ns;
}

void perf_rings_drain(PerfRings *rings, PerfRecordFunc *func, void *data)
{
    for (struct perf_mmap *ring = NULL;
         (ring = perf_evlist__next_mmap(rings->list, ring, false));) {
        if (perf_mmap__read_init(ring) < 0)
            continue;
        for (const union perf_event *record; (record = perf_mmap__read_event(ring));) {
            func(record, record_time(record), data);
            perf_mmap__consume(ring);
        }
        perf_mmap__read_done(ring);
    }
}
