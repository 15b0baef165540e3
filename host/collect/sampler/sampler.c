// The `sampler` source. Samples and perf's records come through different rings, so both are put in
// order of time before the resolver sees them. A sample is then held until its interval's waits
// are known and its stack is ready, and becomes rows.
#include "host/collect/guest_memory/guest_memory.h"
#include "host/collect/ledger/ledger.h"
#include "host/collect/online_cpus.h"
#include "host/collect/sampler/bpf_samples.h"
#include "host/collect/sampler/perf_records.h"
#include "host/collect/sampler/perf_samples.h"
#include "host/collect/sampler/process_rows.h"
#include "host/collect/sampler/sample_stacks.h"
#include "host/collect/sampler/targets.h"
#include "host/collect/sampler/victims.h"
#include "mapping/uevents.h"

#include <glib-unix.h>

enum {
    DRAIN_MS = 100,
    // No record tells what an older process has mapped, so it must be asked before it ends.
    FIRST_DRAIN_MS = 15,
    // Admitting costs less in bulk, so samples wait this long unless their process may soon be
    // gone.
    BATCH_MS = 450,
    BATCH_BYTES = 1 << 20,             // of their stacks
    MAX_BATCH_BYTES = 4 << 20,         // past these, they do not even wait for the timer
    UNWIND_WAIT_US = 25000,            // so that an interval's last samples are written with it
    YOUNG_SECONDS = 5,                 // of a process, or of the recording
    LAST_WAIT_US = 5 * G_USEC_PER_SEC, // for other threads, at the end
    // An interval's victim rows may cost this many times as much as its sample rows.
    VICTIMS_PER_SAMPLE = 4,
    MIN_VICTIM_BUDGET = 2048,
};

// A sample, a record, or the modules that are sure to be loaded from then on.
typedef struct {
    int64_t time_ns;
    Sample *sample;
    union perf_event *record;
    KernelModules *modules;
} Arrival;

typedef struct {
    const Collection *collection;
    Sampling *sampling;
    Targets *targets;
    PerfRings *rings;
    BpfSamples *bpf_samples;   // with BPF
    PerfSamples *perf_samples; // without
    ProcessRows *processes;
    Uevents *uevents;
    KernelModules *modules;
    int64_t modules_ns; // they were still the same by then
    GArray *arrivals;
    GPtrArray *samples; // of this interval, in order of time
    GArray *waits;
    GArray *stall_runners;
    int64_t admitted_ns; // every arrival before this has been admitted
    bool is_urgent;      // one of the others cannot wait
    size_t copied_bytes; // of their stacks
    int64_t uptime_s;    // at the last drain
    guint timer;
    guint ring_watch;
    bool is_over;
} Sampler;

static void admit_sample(Sampler *sampler, Sample *sample)
{
    if (!sampling_wants(sampler->sampling, sample) || !targets_want(sampler->targets, sample) ||
        (!sample->user_state && !sample_weigh(sampler->collection, sample))) {
        sample_free(sample);
        return;
    }
    g_ptr_array_add(sampler->samples, sample);
    sample->process = process_rows_find(sampler->processes, sample);
    sample_find_stack(sampler->collection, sample);
}

static void count_losses(const Sampler *sampler, const union perf_event *record)
{
    Writer *writer = sampler->collection->writer;
    const PerfSampleId *id = perf_record_id(record);
    if (record->header.type == PERF_RECORD_LOST) {
        bool has_samples =
            sampler->perf_samples && sampling_has_cpu(sampler->sampling, (int)id->cpu);
        writer_count(writer, has_samples ? "samples_lost" : "process_records_lost",
                     (Figure)record->lost.lost);
    }
    // An idle CPU with no tick is throttled, and loses nothing.
    if (record->header.type == PERF_RECORD_THROTTLE && id->tid)
        writer_count(writer, "sampling_throttled", 1);
}

static void admit(Sampler *sampler, const Arrival *arrival)
{
    g_autofree union perf_event *record = arrival->record;
    g_autoptr(KernelModules) modules = arrival->modules;
    if (arrival->sample) {
        admit_sample(sampler, arrival->sample);
    } else if (modules) {
        resolver_set_modules(sampler->collection->resolver, modules);
    } else if (record->header.type == PERF_RECORD_SAMPLE) {
        admit_sample(sampler, perf_samples_decode(sampler->perf_samples, record));
    } else {
        if (sampler->perf_samples)
            perf_samples_apply(sampler->perf_samples, record);
        count_losses(sampler, record);
        targets_apply(sampler->targets, record);
        perf_record_apply(sampler->collection->resolver, record, arrival->time_ns);
    }
}

// Code is named through its process, and a young one is the likeliest to exit.
static bool is_urgent(const Sampler *sampler, const Sample *sample)
{
    bool is_young = sampler->uptime_s - (int64_t)(sample->start_ns / NS_PER_S) <= YOUNG_SECONDS;
    return sample->guest_walk || (sample->user.depth && is_young) ||
           sampler->copied_bytes > BATCH_BYTES;
}

// A tracepoint's program runs from the moment that it is attached, before the window opens.
static void on_sample(Sample *sample, void *data)
{
    Sampler *sampler = data;
    if (sample->time_ns < sampler->collection->origin_ns) {
        sample_free(sample);
        return;
    }
    g_array_append_vals(sampler->arrivals, &(Arrival){ sample->time_ns, sample, NULL }, 1);
    sampler->copied_bytes += sample->user_state ? sample->user_state->stack_size : 0;
    sampler->is_urgent = sampler->is_urgent || is_urgent(sampler, sample);
}

static void on_record(const union perf_event *record, int64_t time_ns, void *data)
{
    Sampler *sampler = data;
    Arrival arrival = { time_ns, NULL, g_memdup2(record, record->header.size) };
    g_array_append_val(sampler->arrivals, arrival);
    // Without BPF, a sample does not tell its process's age.
    sampler->is_urgent |= record->header.type == PERF_RECORD_SAMPLE;
}

static void on_wait(void *data, RowId tenant, int cpu, int64_t start_ns, int64_t end_ns)
{
    g_array_append_vals(((Sampler *)data)->waits, &(Wait){ tenant, cpu, start_ns, end_ns }, 1);
}

static void on_stall(void *data, const StallSpan *span, pid_t runner_tid)
{
    if (runner_tid)
        g_array_append_vals(((Sampler *)data)->stall_runners, &(StallRunner){ *span, runner_tid },
                            1);
}

static int compare_arrivals(const void *a, const void *b)
{
    int64_t first = ((const Arrival *)a)->time_ns, second = ((const Arrival *)b)->time_ns;
    return (first > second) - (first < second);
}

static void drain(Sampler *sampler)
{
    sampler->uptime_s = clock_now_ns(CLOCK_BOOTTIME) / NS_PER_S;
    int64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (sampler->uevents)
        uevents_drain(sampler->uevents);
    sampler->modules_ns = MAX(sampler->modules_ns, now_ns);
    if (sampler->bpf_samples)
        bpf_samples_drain(sampler->bpf_samples);
    perf_rings_drain(sampler->rings, on_record, sampler);
}

// The rings were drained after UNTIL_NS, so all that came before it is here. The rest has to wait.
static void admit_until(Sampler *sampler, int64_t until_ns)
{
    GArray *arrivals = sampler->arrivals;
    g_array_sort(arrivals, compare_arrivals);
    unsigned due = 0;
    while (due < arrivals->len && g_array_index(arrivals, Arrival, due).time_ns < until_ns)
        admit(sampler, &g_array_index(arrivals, Arrival, due++));
    g_array_remove_range(arrivals, 0, due);
    sampler->admitted_ns = until_ns;
    sampler->copied_bytes = 0;
    sampler->is_urgent = sampler->is_urgent && arrivals->len;

    resolver_flush(sampler->collection->resolver, until_ns);
    if (sampler->collection->memory_guests)
        memory_guests_deliver(sampler->collection->memory_guests);
}

static gboolean on_timer(void *data)
{
    Sampler *sampler = data;
    int64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    drain(sampler);
    if (sampler->is_urgent || now_ns - sampler->admitted_ns > BATCH_MS * NS_PER_MS ||
        now_ns - sampler->collection->origin_ns < YOUNG_SECONDS * NS_PER_S)
        admit_until(sampler, now_ns);
    return G_SOURCE_CONTINUE;
}

static gboolean on_first_timer(void *data)
{
    Sampler *sampler = data;
    sampler->timer = g_timeout_add(DRAIN_MS, on_timer, sampler);
    on_timer(sampler);
    return G_SOURCE_REMOVE;
}

static gboolean on_ring_full(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition ready, void *data)
{
    Sampler *sampler = data;
    if (sampler->copied_bytes > MAX_BATCH_BYTES)
        return on_timer(sampler);
    drain(sampler);
    return G_SOURCE_CONTINUE;
}

static void start_bpf(Sampler *sampler)
{
    bpf_samples_start(sampler->bpf_samples);
    sampler->ring_watch =
        g_unix_fd_add(bpf_samples_fd(sampler->bpf_samples), G_IO_IN, on_ring_full, sampler);
}

// A sample in the ring names its thread by the ledger's slot.
static void on_slots_due(void *sampler)
{
    bpf_samples_drain(((Sampler *)sampler)->bpf_samples);
}

// A program finds KVM's types as it is loaded, so one that is older than KVM cannot read a vCPU.
static void on_kvm_loaded(void *data)
{
    Sampler *sampler = data;
    g_autoptr(GError) fault = NULL;
    BpfSamples *fresh =
        bpf_samples_new(sampler->collection, sampler->sampling, on_sample, sampler, &fault);
    if (!fresh) {
        writer_warn_onward(sampler->collection->writer, 0, "guest samples have no addresses: %s",
                           fault->message);
        return;
    }
    g_clear_handle_id(&sampler->ring_watch, g_source_remove);
    bpf_samples_stop(sampler->bpf_samples);
    bpf_samples_drain(sampler->bpf_samples);
    bpf_samples_free(sampler->bpf_samples);
    sampler->bpf_samples = fresh;
    start_bpf(sampler);
}

// A uevent has no time. Since the last look, an address may have been an old module's or a new
// one's.
static void follow_modules(Sampler *sampler)
{
    g_autoptr(KernelModules) before = sampler->modules;
    sampler->modules = kernel_modules_read();
    Arrival changes[] = {
        { sampler->modules_ns, .modules = kernel_modules_intersect(before, sampler->modules) },
        { clock_now_ns(CLOCK_MONOTONIC), .modules = kernel_modules_ref(sampler->modules) },
    };
    g_array_append_vals(sampler->arrivals, changes, G_N_ELEMENTS(changes));
    sampler->modules_ns = changes[1].time_ns;
    if (sampler->perf_samples)
        perf_samples_forget_kvm(sampler->perf_samples);
}

static void reopen_cpu(Sampler *sampler, int cpu)
{
    g_autoptr(GError) fault = NULL;
    if (!perf_rings_reopen(sampler->rings, cpu, &fault) ||
        (sampler->bpf_samples && !bpf_samples_reopen(sampler->bpf_samples, cpu, &fault)))
        writer_warn_onward(sampler->collection->writer, 0, "CPU %d is not sampled: %s", cpu,
                           fault->message);
}

// Takes over a CPU that has come online, or with -1 all of them. Records have been missed until
// now.
static void follow_cpus(Sampler *sampler, int new_cpu)
{
    perf_rings_drain(sampler->rings, on_record, sampler);
    g_autoptr(CpuMap) cpus = new_cpu < 0 ? online_cpus_list() : NULL;
    for (int i = 0; cpus && i < perf_cpu_map__nr(cpus); i++)
        reopen_cpu(sampler, perf_cpu_map__cpu(cpus, i).cpu);
    if (new_cpu >= 0)
        reopen_cpu(sampler, new_cpu);
    sampling_describe(sampler->sampling);
    resolver_lose_records(sampler->collection->resolver);
}

static void on_uevent(const char *message, G_GNUC_UNUSED size_t size, void *sampler)
{
    if (!message || strstr(message, "@/module/"))
        follow_modules(sampler);
    int cpu = message ? online_cpu_of_uevent(message) : -1;
    if (!message || cpu >= 0)
        follow_cpus(sampler, cpu);
}

static bool open_rings(Sampler *sampler, GError **error)
{
    const Collection *collection = sampler->collection;
    struct perf_event_attr event = *sampling_event(sampler->sampling);
    g_autoptr(GError) fault = NULL;
    if (collection->ledger)
        sampler->bpf_samples =
            bpf_samples_new(collection, sampler->sampling, on_sample, sampler, &fault);
    if (fault)
        writer_warn(collection->writer, "samples have no exits or victims: %s", fault->message);
    if (!sampler->bpf_samples)
        sampler->perf_samples = perf_samples_new(collection, &event);
    sampler->rings = perf_rings_new(sampler->sampling, sampler->bpf_samples ? NULL : &event, error);
    if (!sampler->rings)
        return false;
    writer_set_meta(collection->writer,
                    field_text("sampler", sampler->bpf_samples ? "bpf" : "perf"));
    sampling_describe(sampler->sampling);
    return true;
}

static void sampler_free(void *state)
{
    Sampler *sampler = state;
    for (unsigned i = 0; i < sampler->arrivals->len; i++) {
        Arrival *arrival = &g_array_index(sampler->arrivals, Arrival, i);
        g_clear_pointer(&arrival->sample, sample_free);
        g_clear_pointer(&arrival->modules, kernel_modules_unref);
        g_free(arrival->record);
    }
    g_clear_handle_id(&sampler->timer, g_source_remove);
    g_clear_handle_id(&sampler->ring_watch, g_source_remove);
    g_clear_pointer(&sampler->bpf_samples, bpf_samples_free);
    g_clear_pointer(&sampler->rings, perf_rings_free);
    g_clear_pointer(&sampler->perf_samples, perf_samples_free);
    g_clear_pointer(&sampler->uevents, uevents_free);
    kernel_modules_unref(sampler->modules);
    sampling_free(sampler->sampling);
    targets_free(sampler->targets);
    process_rows_free(sampler->processes);
    g_array_unref(sampler->arrivals);
    g_array_unref(sampler->waits);
    g_array_unref(sampler->stall_runners);
    g_ptr_array_unref(sampler->samples);
    g_free(sampler);
}

static void *sampler_open(Collection *collection, GError **error)
{
    Sampler *sampler = g_new(Sampler, 1);
    *sampler = (Sampler){ .collection = collection,
                          .sampling = sampling_new(collection),
                          .targets = targets_new(collection),
                          .uevents = uevents_new(on_uevent, sampler),
                          .processes = process_rows_new(collection->writer),
                          .arrivals = g_array_new(false, false, sizeof(Arrival)),
                          .samples = g_ptr_array_new(),
                          .waits = g_array_new(false, false, sizeof(Wait)),
                          .stall_runners = g_array_new(false, false, sizeof(StallRunner)) };
    sampler->modules = kernel_modules_read();
    resolver_set_modules(collection->resolver, sampler->modules);
    if (!open_rings(sampler, error)) {
        sampler_free(sampler);
        return NULL;
    }
    if (collection->memory_guests)
        memory_guests_await(collection->memory_guests);
    return sampler;
}

static void sampler_start(void *state)
{
    Sampler *sampler = state;
    perf_rings_set_enabled(sampler->rings, true);
    sampler->timer = g_timeout_add(FIRST_DRAIN_MS, on_first_timer, sampler);
    if (!sampler->bpf_samples)
        return;
    start_bpf(sampler);
    ledger_watch(sampler->collection->ledger,
                 &(LedgerWatcher){ sampler, on_slots_due, on_kvm_loaded, on_wait, on_stall });
}

static void sampler_stop(void *state)
{
    Sampler *sampler = state;
    // Where writing failed there was no last flush, and nobody may call us back from now on.
    if (!sampler->is_over)
        sample_stacks_await(sampler->collection);
    g_clear_handle_id(&sampler->timer, g_source_remove);
    g_clear_handle_id(&sampler->ring_watch, g_source_remove);
    g_clear_pointer(&sampler->uevents, uevents_free);
    perf_rings_set_enabled(sampler->rings, false);
    if (sampler->bpf_samples)
        bpf_samples_stop(sampler->bpf_samples);
}

static void sampler_flush(void *state, const Tick *tick)
{
    Sampler *sampler = state;
    const Collection *collection = sampler->collection;
    drain(sampler);
    admit_until(sampler, collection->origin_ns + tick->end_ns);
    victims_match(sampler->samples, sampler->waits,
                  MAX(MIN_VICTIM_BUDGET, VICTIMS_PER_SAMPLE * sampler->samples->len));
    victims_match_stalls(sampler->samples, sampler->stall_runners);
    resolver_await_unwinding(collection->resolver, UNWIND_WAIT_US);
    for (unsigned i = 0; i < sampler->samples->len; i++)
        sample_release(collection, sampler->samples->pdata[i]);
    g_ptr_array_set_size(sampler->samples, 0);
    g_array_set_size(sampler->waits, 0);
    g_array_set_size(sampler->stall_runners, 0);

    sampler->is_over = tick->is_last;
    if (tick->is_last) {
        sample_stacks_await(collection);
        targets_finish(sampler->targets);
    } else {
        resolver_tick(collection->resolver);
    }
    process_rows_write_users(sampler->processes, tick->is_last ? LAST_WAIT_US : 0);
}

const Source sampler_source = {
    .name = "sampler",
    .needs = PART_TENANTS | PART_RESOLVER | PART_GUEST_NAMES,
    .uses = PART_LEDGER | PART_MEMORY_GUESTS,
    .open = sampler_open,
    .start = sampler_start,
    .flush = sampler_flush,
    .stop = sampler_stop,
    .free = sampler_free,
};
