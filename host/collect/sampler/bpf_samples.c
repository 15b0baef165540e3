#include "host/collect/sampler/bpf_samples.h"

#include "host/collect/bpf/loader.h"
#include "host/collect/counters/event.h"
#include "host/collect/guest_memory/guests.h"
#include "host/collect/ledger/ledger.h"
#include "host/collect/sampler/record.h"
#include "host/collect/sampler/sampler.skel.h"

#include <asm/ptrace.h>
#include <perf/cpumap.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    TYPICAL_SAMPLE_BYTES = 256,
    TYPICAL_EVENT_HZ = 4000,
    MIN_RING_BYTES = 256 << 10,
    MAX_RING_BYTES = 64 << 20,
};

struct BpfSamples {
    const Collection *collection;
    SampleFunc *func;
    void *data;
    struct sampler_bpf *bpf;
    struct ring_buffer *ring;
    GArray *events; // of descriptors
    uint64_t lost_samples;
};

static void set_user_state(Sample *sample, const struct pt_regs *saved, size_t bytes)
{
    if ((uint16_t)saved->cs != USER_CS)
        return;
    UserState state = {
        .registers = { saved->rax, saved->rdx, saved->rcx, saved->rbx, saved->rsi, saved->rdi,
                       saved->rbp, saved->rsp, saved->r8, saved->r9, saved->r10, saved->r11,
                       saved->r12, saved->r13, saved->r14, saved->r15, saved->rip },
        .stack = saved + 1,
        .stack_size = bytes - sizeof *saved,
    };
    sample_set_user_state(sample, &state);
}

static Sample *decode_tail(const SampleRecord *record, size_t bytes)
{
    Chain kernel = { (const uint64_t *)(record + 1), record->kernel_bytes / sizeof(uint64_t) };
    const void *rest = kernel.addresses + kernel.depth;
    size_t rest_bytes = bytes - record->kernel_bytes;

    Chain user = { rest, record->kind == RECORD_CHAINS ? rest_bytes / sizeof(uint64_t) : 0 };
    Sample *sample = sample_new(kernel, user);
    if (record->kind == RECORD_STACK_COPY)
        set_user_state(sample, rest, rest_bytes);
    if (record->kind == RECORD_GUEST || record->kind == RECORD_GUEST_WALK)
        sample_set_guest(sample, record->guest_address);
    if (record->kind == RECORD_GUEST_WALK)
        sample->guest_walk = g_memdup2(rest, rest_bytes);
    return sample;
}

static int on_record(void *data, void *bytes, size_t size)
{
    BpfSamples *samples = data;
    const SampleRecord *record = bytes;
    Sample *sample = decode_tail(record, size - sizeof *record);
    sample->time_ns = (int64_t)record->time_ns;
    sample->cpu = (int)record->cpu;
    sample->thread = (ThreadIds){ .host_pid = (pid_t)record->host_pid,
                                  .host_tid = (pid_t)record->host_tid,
                                  .pid = (pid_t)record->pid,
                                  .host_uid = record->host_uid };
    sample->start_ns = record->start_ns;
    memcpy(sample->name, record->name, sizeof sample->name - 1);

    Owner owner = ledger_owner(samples->collection->ledger, record->slot);
    sample->tenant = owner.tenant;
    sample->vcpu = owner.vcpu;
    sample->reason = ledger_exit_name(samples->collection->ledger, record->exit);
    samples->func(sample, samples->data);
    return 0;
}

// Room for a second of samples.
static unsigned choose_ring_bytes(const CollectSettings *settings,
                                  const struct perf_event_attr *event)
{
    uint64_t hz = event_is_clock(event) ? settings->sample_hz : TYPICAL_EVENT_HZ;
    uint64_t each =
        settings->call_graph == CALL_GRAPH_DWARF ? STACK_COPY_BYTES / 2 : TYPICAL_SAMPLE_BYTES;
    uint64_t wanted = hz * each * sysconf(_SC_NPROCESSORS_ONLN);
    return 1U << g_bit_storage(CLAMP(wanted, MIN_RING_BYTES, MAX_RING_BYTES) - 1);
}

static struct bpf_program *choose_program(const BpfSamples *samples,
                                          const struct perf_event_attr *event)
{
    if (event->type == PERF_TYPE_TRACEPOINT)
        return samples->bpf->progs.sample_tracepoint;
    return samples->collection->memory_guests ? samples->bpf->progs.sample_guests
                                              : samples->bpf->progs.sample;
}

static bool load(BpfSamples *samples, const struct perf_event_attr *event, GError **error)
{
    const Collection *collection = samples->collection;
    struct sampler_bpf *bpf = samples->bpf = sampler_bpf__open();
    if (!bpf)
        return loader_fail("cannot open the sampler", error);

    unsigned ring_bytes = choose_ring_bytes(collection->settings, event);
    bpf_map__set_max_entries(bpf->maps.samples, ring_bytes);
    bpf->rodata->wakeup_bytes = ring_bytes / 2;
    bpf->rodata->copies_stack = collection->settings->call_graph == CALL_GRAPH_DWARF;
    bpf->rodata->tracepoint_period = event->sample_period;
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(bpf->obj, each));)
        bpf_program__set_autoload(each, each == choose_program(samples, event));
    if (collection->memory_guests)
        bpf_map__reuse_fd(bpf->maps.guest_views, memory_guests_views(collection->memory_guests));

    if (!ledger_share(collection->ledger, bpf->obj, error))
        return false;
    if (sampler_bpf__load(bpf) != 0)
        return loader_fail("cannot load the sampler", error);
    samples->ring = ring_buffer__new(bpf_map__fd(bpf->maps.samples), on_record, samples, NULL);
    return samples->ring || loader_fail("cannot map the sampler's ring", error);
}

// libperf keeps its descriptors to itself, so these events are opened here.
static bool attach_on_cpu(BpfSamples *samples, const struct perf_event_attr *event, int cpu,
                          GError **error)
{
    int fd = event_open(event, cpu);
    if (fd < 0 && errno == ENODEV)
        return true; // the CPU has just gone offline
    if (fd < 0) {
        event_fail(error, "samples", event, errno);
        return false;
    }
    g_array_append_val(samples->events, fd);
    return ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(choose_program(samples, event))) ==
               0 ||
           loader_fail("cannot attach the sampler", error);
}

static bool attach(BpfSamples *samples, struct perf_event_attr event, GError **error)
{
    event.disabled = true;
    struct perf_cpu_map *cpus = event_list_cpus();
    // A tracepoint's program belongs to the tracepoint, and so runs on every CPU.
    int count = event.type == PERF_TYPE_TRACEPOINT ? 1 : perf_cpu_map__nr(cpus);
    bool is_attached = true;
    for (int i = 0; is_attached && i < count; i++)
        is_attached = attach_on_cpu(samples, &event, perf_cpu_map__cpu(cpus, i).cpu, error);
    perf_cpu_map__put(cpus);
    return is_attached;
}

BpfSamples *bpf_samples_new(const Collection *collection, const struct perf_event_attr *event,
                            SampleFunc *func, void *data, GError **error)
{
    BpfSamples *samples = g_new(BpfSamples, 1);
    *samples =
        (BpfSamples){ collection, func, data, .events = g_array_new(false, false, sizeof(int)) };
    if (load(samples, event, error) && attach(samples, *event, error))
        return samples;
    bpf_samples_free(samples);
    return NULL;
}

void bpf_samples_start(BpfSamples *samples)
{
    for (unsigned i = 0; i < samples->events->len; i++)
        ioctl(g_array_index(samples->events, int, i), PERF_EVENT_IOC_ENABLE, 0);
}

void bpf_samples_stop(BpfSamples *samples)
{
    for (unsigned i = 0; i < samples->events->len; i++)
        close(g_array_index(samples->events, int, i));
    g_array_set_size(samples->events, 0);
}

void bpf_samples_free(BpfSamples *samples)
{
    bpf_samples_stop(samples);
    g_array_unref(samples->events);
    ring_buffer__free(samples->ring);
    sampler_bpf__destroy(samples->bpf);
    g_free(samples);
}

int bpf_samples_fd(const BpfSamples *samples)
{
    return bpf_map__fd(samples->bpf->maps.samples);
}

void bpf_samples_drain(BpfSamples *samples)
{
    ring_buffer__consume(samples->ring);
    uint64_t lost = samples->bpf->bss->lost_samples;
    if (lost != samples->lost_samples)
        writer_count(samples->collection->writer, "samples_lost",
                     (Figure)(lost - samples->lost_samples));
    samples->lost_samples = lost;
}
