#include "host/collect/sampler/perf_rings.h"

#include "host/collect/counters/event.h"
#include "host/collect/online_cpus.h"

#include <perf/core.h>
#include <perf/evlist.h>
#include <perf/evsel.h>
#include <perf/mmap.h>
#include <perf/threadmap.h>

// For each CPU. libperf has no descriptor to watch, so a ring must last from one drain to the next.
enum {
    PAGE_BYTES = 4096,
    RECORD_PAGES = 64,
    SAMPLE_PAGES = 128,
    MAX_COPY_PAGES = 1024,
    MIN_PAGES = 16,
    MAX_PAGES_IN_ALL = 65536,
};

struct PerfRings {
    const Sampling *sampling;
    struct perf_event_attr event; // of the sampled CPUs
    int pages;                    // of each of their rings
    GHashTable *lists;            // a perf_evlist by CPU, since each comes and goes by itself
    bool is_enabled;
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

// Of the stacks that are copied in two seconds, as far as that can be told.
static uint64_t count_copy_bytes(const struct perf_event_attr *event)
{
    uint64_t samples = event_is_clock(event) ? 2 * NS_PER_S / event->sample_period : UINT32_MAX;
    return samples * event->sample_stack_user;
}

static int count_pages(const Sampling *sampling, const struct perf_event_attr *event)
{
    int pages = event ? SAMPLE_PAGES : RECORD_PAGES;
    while (event && pages < MAX_COPY_PAGES &&
           (uint64_t)pages * PAGE_BYTES < count_copy_bytes(event))
        pages *= 2;
    for (unsigned cpus = sampling_count_cpus(sampling);
         pages > MIN_PAGES && pages * cpus > MAX_PAGES_IN_ALL;)
        pages /= 2;
    return pages;
}

static int log_libperf(G_GNUC_UNUSED enum libperf_print_level level, const char *format,
                       va_list arguments)
{
    g_logv("libperf", G_LOG_LEVEL_DEBUG, format, arguments);
    return 0;
}

static struct perf_evlist *make_list(struct perf_event_attr *attr, int cpu)
{
    g_autofree char *number = g_strdup_printf("%d", cpu);
    g_autoptr(CpuMap) cpus = perf_cpu_map__new(number);
    struct perf_thread_map *threads = perf_thread_map__new_dummy();
    struct perf_evlist *list = perf_evlist__new();
    perf_evlist__add(list, perf_evsel__new(attr));
    perf_evlist__set_maps(list, cpus, threads);
    perf_thread_map__put(threads);
    return list;
}

static void fail_to_map(GError **error, int code)
{
    g_set_error(error, COLLECT_ERROR, code, "samples: cannot map perf's rings: %s%s",
                g_strerror(code),
                code == EPERM ? HINT "give virtprof CAP_IPC_LOCK, or raise ulimit -l" : "");
}

bool perf_rings_reopen(PerfRings *rings, int cpu, GError **error)
{
    g_hash_table_remove(rings->lists, GINT_TO_POINTER(cpu));
    bool is_sampled = sampling_has_cpu(rings->sampling, cpu);
    struct perf_event_attr attr = is_sampled ? rings->event : with_records(NULL);
    struct perf_evlist *list = make_list(&attr, cpu);
    int status = perf_evlist__open(list);
    if (status == 0 &&
        perf_evlist__mmap(list, is_sampled ? rings->pages : MIN(rings->pages, RECORD_PAGES)) == 0) {
        g_hash_table_insert(rings->lists, GINT_TO_POINTER(cpu), list);
        if (rings->is_enabled)
            perf_evlist__enable(list);
        return true;
    }
    bool has_gone_offline = status == -ENODEV;
    if (status == 0)
        fail_to_map(error, errno);
    else if (!has_gone_offline)
        event_fail(error, "samples", &attr, -status);
    perf_evlist__delete(list);
    return has_gone_offline;
}

static bool open_all(PerfRings *rings, GError **error)
{
    g_hash_table_remove_all(rings->lists);
    g_autoptr(CpuMap) cpus = online_cpus_list();
    for (int i = 0; i < perf_cpu_map__nr(cpus); i++)
        if (!perf_rings_reopen(rings, perf_cpu_map__cpu(cpus, i).cpu, error))
            return false;
    return true;
}

PerfRings *perf_rings_new(const Sampling *sampling, const struct perf_event_attr *event,
                          GError **error)
{
    libperf_init(log_libperf);
    PerfRings *rings = g_new(PerfRings, 1);
    *rings =
        (PerfRings){ sampling, with_records(event), count_pages(sampling, event),
                     g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)perf_evlist__delete) };
    // Without CAP_IPC_LOCK the kernel limits locked memory, by what this user's other tools hold.
    for (;; rings->pages /= 2) {
        g_autoptr(GError) fault = NULL;
        if (open_all(rings, &fault))
            return rings;
        if (!g_error_matches(fault, COLLECT_ERROR, EPERM) || rings->pages == MIN_PAGES) {
            g_propagate_error(error, g_steal_pointer(&fault));
            perf_rings_free(rings);
            return NULL;
        }
    }
}

void perf_rings_free(PerfRings *rings)
{
    g_hash_table_unref(rings->lists);
    g_free(rings);
}

void perf_rings_set_enabled(PerfRings *rings, bool is_enabled)
{
    rings->is_enabled = is_enabled;
    FOR_EACH_VALUE(struct perf_evlist, list, rings->lists)
        (is_enabled ? perf_evlist__enable : perf_evlist__disable)(list);
}

const PerfSampleId *perf_record_id(const union perf_event *record)
{
    if (record->header.type == PERF_RECORD_SAMPLE)
        return &((const PerfSample *)record)->id;
    return (const PerfSampleId *)((const char *)record + record->header.size) - 1;
}

// It stops at the first record that is newer than UNTIL_NS, or a busy CPU could keep it for ever.
static void drain_ring(struct perf_mmap *ring, int64_t until_ns, PerfRecordFunc *func, void *data)
{
    if (perf_mmap__read_init(ring) < 0)
        return;
    int64_t time_ns = 0;
    for (const union perf_event *record;
         time_ns <= until_ns && (record = perf_mmap__read_event(ring));) {
        time_ns = (int64_t)perf_record_id(record)->time_ns;
        func(record, time_ns, data);
        perf_mmap__consume(ring);
    }
    perf_mmap__read_done(ring);
}

void perf_rings_drain(PerfRings *rings, PerfRecordFunc *func, void *data)
{
    int64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    FOR_EACH_VALUE(struct perf_evlist, list, rings->lists)
        drain_ring(perf_evlist__next_mmap(list, NULL, false), now_ns, func, data);
}
