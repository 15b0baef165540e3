#include "host/collect/sampler/bpf_samples.h"

#include "host/collect/bpf/loader.h"
#include "host/collect/bpf/maps.h"
#include "host/collect/counters/event.h"
#include "host/collect/guest_memory/guest_memory.h"
#include "host/collect/interpreters/walker.h"
#include "host/collect/ledger/ledger.h"
#include "host/collect/online_cpus.h"
#include "host/collect/sampler/record.h"
#include "host/collect/sampler/sampler.skel.h"
#include "host/guests/access/access_options.h"

#include <asm/ptrace.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    TYPICAL_SAMPLE_BYTES = 256,
    TYPICAL_EVENT_HZ = 4000,
    MIN_BYTES_PER_CPU = 16 << 10, // a reading keeps us from the ring for longer on a large host
    MIN_RING_BYTES = 256 << 10,
    MAX_RING_BYTES = 64 << 20,
    TYPICAL_COPY_BYTES = 8 << 10,
    MIN_COPY_RING_BYTES = 2 << 20,
    MAX_AUTO_RING_BYTES = 32 << 20,
    AUTO_COPY_NS_PER_BYTE = 4, // so the whole host copies at most 250 MB a second
    USER32_CS = 0x23,
};

// The pieces of a stack, until its sample comes.
typedef struct {
    uint64_t time_ns;
    char *bytes;
    size_t size;
} StackCopy;

struct BpfSamples {
    const Collection *collection;
    const Sampling *sampling;
    SampleFunc *func;
    void *data;
    struct sampler_bpf *bpf;
    struct ring_buffer *ring;
    GHashTable *events; // their descriptors, by CPU
    GArray *copies;     // of StackCopy, by CPU
    Walker *walker;     // once it is started, if stacks are copied
    bool is_started;
    int64_t drain_bytes; // how many more this drain may take
};

static void stack_copy_clear(void *copy)
{
    g_free(((StackCopy *)copy)->bytes);
    *(StackCopy *)copy = (StackCopy){ 0 };
}

// It drops the pieces of an earlier sample, which was lost.
static StackCopy *get_copy(const BpfSamples *samples, unsigned cpu, uint64_t time_ns)
{
    if (cpu >= samples->copies->len)
        g_array_set_size(samples->copies, cpu + 1);
    StackCopy *copy = &g_array_index(samples->copies, StackCopy, cpu);
    if (copy->time_ns != time_ns)
        stack_copy_clear(copy);
    copy->time_ns = time_ns;
    return copy;
}

static void take_piece(const BpfSamples *samples, const StackPiece *piece, size_t size)
{
    StackCopy *copy = get_copy(samples, piece->cpu, piece->time_ns);
    copy->size = piece->offset + size;
    copy->bytes = g_realloc(copy->bytes, copy->size);
    memcpy(copy->bytes + piece->offset, piece + 1, size);
}

static UserState *take_user_state(const struct pt_regs *saved, StackCopy *copy)
{
    UserState state = {
        .registers = { saved->rax, saved->rdx, saved->rcx, saved->rbx, saved->rsi, saved->rdi,
                       saved->rbp, saved->rsp, saved->r8, saved->r9, saved->r10, saved->r11,
                       saved->r12, saved->r13, saved->r14, saved->r15, saved->rip },
        .is_32_bit = (uint16_t)saved->cs == USER32_CS,
        .stack = copy->bytes,
        .stack_size = copy->size,
    };
    *copy = (StackCopy){ 0 };
    return g_memdup2(&state, sizeof state);
}

// A precise event's chain is perf's own, and so begins with the marker of its context.
static Chain read_chain(const uint64_t *words, size_t bytes)
{
    size_t count = bytes / sizeof *words;
    bool is_marked = count && words[0] >= (uint64_t)PERF_CONTEXT_MAX;
    return (Chain){ words + is_marked, count - is_marked };
}

static Sample *decode_tail(const BpfSamples *samples, const SampleRecord *record, size_t bytes)
{
    const void *tail = record + 1, *rest = (const char *)tail + record->kernel_bytes;
    size_t rest_bytes = bytes - record->kernel_bytes;
    bool is_guest = record->kind == RECORD_GUEST || record->kind == RECORD_GUEST_WALK;
    Chain kernel = read_chain(tail, record->kernel_bytes);
    size_t chain_bytes =
        rest_bytes - (record->kind == RECORD_USER_STATE ? sizeof(struct pt_regs) : 0);
    Chain user = read_chain(rest, is_guest ? 0 : chain_bytes);

    bool lacks_chain = !is_guest && record->is_in_kernel && !kernel.depth;
    Sample *sample = lacks_chain ? sample_new_in_kernel(record->address) : sample_new(kernel, user);
    // Without the kernel's part, the user's would seem to have called the sampled function.
    if (record->kind == RECORD_USER_STATE && !lacks_chain)
        sample->user_state = take_user_state((const void *)((const char *)rest + chain_bytes),
                                             get_copy(samples, record->cpu, record->time_ns));
    if (is_guest)
        sample_set_guest(sample, record->address);
    if (record->kind == RECORD_GUEST_WALK)
        sample->guest_walk = g_memdup2(rest, rest_bytes);
    return sample;
}

static void take_sample(const BpfSamples *samples, const SampleRecord *record, size_t tail_bytes)
{
    Sample *sample = decode_tail(samples, record, tail_bytes);
    sample->time_ns = (int64_t)record->time_ns;
    sample->cpu = (int)record->cpu;
    sample->thread = (ThreadIds){ .host_pid = (pid_t)record->host_pid,
                                  .host_tid = (pid_t)record->host_tid,
                                  .pid = (pid_t)record->pid,
                                  .host_uid = record->host_uid };
    sample->start_ns = record->start_ns;
    sample->keys = record->keys;
    if (samples->walker)
        sample->interpreted = walker_take(samples->walker, sample->cpu, record->time_ns);
    memcpy(sample->name, record->name, sizeof sample->name - 1);

    Owner owner = ledger_owner(samples->collection->ledger, record->slot);
    sample->tenant = owner.tenant;
    sample->vcpu = owner.vcpu;
    sample->reason = ledger_exit_name(samples->collection->ledger, record->exit);
    sample->exit_address = record->exit_address;
    samples->func(sample, samples->data);
}

static int on_record(void *data, void *bytes, size_t size)
{
    BpfSamples *samples = data;
    if (((const StackPiece *)bytes)->kind == RECORD_STACK_PIECE)
        take_piece(samples, bytes, size - sizeof(StackPiece));
    else
        take_sample(samples, bytes, size - sizeof(SampleRecord));
    samples->drain_bytes -= (int64_t)size;
    return samples->drain_bytes < 0 ? -1 : 0;
}

// The ring has room for a second of samples. It holds the copies of stacks for as long with
// `dwarf`, and else for a quarter of that: a full ring then costs only callers.
static void size_ring(struct sampler_bpf *bpf, const CollectSettings *settings,
                      const Sampling *sampling)
{
    uint64_t cpus = sampling_count_cpus(sampling);
    uint64_t hz = event_is_clock(sampling_event(sampling)) ? settings->sample_hz : TYPICAL_EVENT_HZ;
    uint64_t wanted = MAX(hz * TYPICAL_SAMPLE_BYTES, MIN_BYTES_PER_CPU) * cpus;
    uint64_t for_samples = CLAMP(wanted, MIN_RING_BYTES, MAX_RING_BYTES);
    uint64_t for_copies = MAX(hz * cpus * TYPICAL_COPY_BYTES, MIN_COPY_RING_BYTES);
    bool reads_guests = settings->guests && settings->guests->memory;
    if (settings->call_graph == CALL_GRAPH_AUTO) {
        for_copies = CLAMP(reads_guests ? 2 * for_copies : for_copies / 4, MIN_COPY_RING_BYTES,
                           MAX_AUTO_RING_BYTES);
        bpf->rodata->copy_ns_per_byte = AUTO_COPY_NS_PER_BYTE * cpus;
    }
    bpf->rodata->copies_stack = settings->call_graph != CALL_GRAPH_FP;
    bool copies = bpf->rodata->copies_stack || reads_guests;
    unsigned bytes = round_up_to_power(CLAMP(copies ? for_copies : 0, for_samples, MAX_RING_BYTES));
    bpf_map__set_max_entries(bpf->maps.samples, bytes);
    bpf->rodata->copy_limit_bytes = bytes - MIN(for_samples, bytes / 2);
    bpf->rodata->wakeup_bytes = bytes / (copies ? 4 : 2);
}

static struct bpf_program *choose_program(const BpfSamples *samples,
                                          const struct perf_event_attr *event)
{
    if (event->type == PERF_TYPE_TRACEPOINT)
        return samples->bpf->progs.sample_tracepoint;
    return samples->collection->memory_guests ? samples->bpf->progs.sample_guests
                                              : samples->bpf->progs.sample;
}

static SampleRoute find_route(const struct perf_event_attr *event)
{
    if (event_is_hardware(event))
        return ARRIVES_BY_NMI;
    return event_is_clock(event) ? ARRIVES_BY_IRQ : ARRIVES_BY_CALL;
}

static bool load(BpfSamples *samples, const struct perf_event_attr *event, GError **error)
{
    const Collection *collection = samples->collection;
    struct sampler_bpf *bpf = samples->bpf = sampler_bpf__open_opts(loader_options());
    if (!bpf)
        return loader_fail("cannot open the sampler", error);

    size_ring(bpf, collection->settings, samples->sampling);
    bpf->rodata->route = find_route(event);
    bpf->rodata->tracepoint_period = event->sample_period;
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(bpf->obj, each));)
        bpf_program__set_autoload(each, each == choose_program(samples, event));
    if (collection->memory_guests)
        bpf_map__reuse_fd(bpf->maps.guest_views, memory_guests_views(collection->memory_guests));

    if (!ledger_share(collection->ledger, bpf->obj, error))
        return false;
    if (!loader_load(bpf->skeleton))
        return loader_fail("cannot load the sampler", error);
    samples->ring = ring_buffer__new(bpf_map__fd(bpf->maps.samples), on_record, samples, NULL);
    return samples->ring || loader_fail("cannot map the sampler's ring", error);
}

static void close_event(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

// libperf keeps its descriptors to itself, so these events are opened here.
static bool attach_on_cpu(BpfSamples *samples, int cpu, GError **error)
{
    struct perf_event_attr event = *sampling_event(samples->sampling);
    event.disabled = true;
    // From Linux 6.3, Intel takes a PMU's interrupt before anything has fetched the guest's
    // address. Asking for it has perf fetch it before the program runs. A precise event's registers
    // are older than the stack, so the kernel takes its chain itself, and only if it is asked to.
    event.sample_type = PERF_SAMPLE_IP | (event.precise_ip ? PERF_SAMPLE_CALLCHAIN : 0);
    int fd = event_open(&event, cpu);
    if (fd < 0 && errno == ENODEV)
        return true; // the CPU has just gone offline
    if (fd < 0) {
        event_fail(error, "samples", &event, errno);
        return false;
    }
    g_hash_table_insert(samples->events, GINT_TO_POINTER(cpu), GINT_TO_POINTER(fd));
    if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(choose_program(samples, &event))) != 0)
        return loader_fail("cannot attach the sampler", error);
    if (samples->is_started)
        ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
    return true;
}

// A tracepoint's program belongs to the tracepoint, and so runs on every CPU.
static bool is_on_tracepoint(const BpfSamples *samples)
{
    return sampling_event(samples->sampling)->type == PERF_TYPE_TRACEPOINT;
}

bool bpf_samples_reopen(BpfSamples *samples, int cpu, GError **error)
{
    return is_on_tracepoint(samples) || !sampling_has_cpu(samples->sampling, cpu) ||
           attach_on_cpu(samples, cpu, error);
}

static bool attach(BpfSamples *samples, GError **error)
{
    if (is_on_tracepoint(samples))
        return attach_on_cpu(samples, sched_getcpu(), error);
    g_autoptr(CpuMap) cpus = online_cpus_list();
    for (int i = 0; i < perf_cpu_map__nr(cpus); i++)
        if (!bpf_samples_reopen(samples, perf_cpu_map__cpu(cpus, i).cpu, error))
            return false;
    return true;
}

BpfSamples *bpf_samples_new(const Collection *collection, const Sampling *sampling,
                            SampleFunc *func, void *data, GError **error)
{
    BpfSamples *samples = g_new(BpfSamples, 1);
    *samples = (BpfSamples){ collection,
                             sampling,
                             func,
                             data,
                             .events = g_hash_table_new_full(NULL, NULL, NULL, close_event),
                             .copies = g_array_new(false, true, sizeof(StackCopy)) };
    g_array_set_clear_func(samples->copies, stack_copy_clear);
    if (load(samples, sampling_event(sampling), error) && attach(samples, error))
        return samples;
    bpf_samples_free(samples);
    return NULL;
}

void bpf_samples_start(BpfSamples *samples)
{
    samples->is_started = true;
    const struct sampler_bpf *bpf = samples->bpf;
    if (bpf->rodata->copies_stack)
        samples->walker = walker_new(samples->collection, bpf->obj, is_on_tracepoint(samples),
                                     bpf_map__max_entries(bpf->maps.samples) / 2);
    FOR_EACH_VALUE(void, fd, samples->events)
        ioctl(GPOINTER_TO_INT(fd), PERF_EVENT_IOC_ENABLE, 0);
}

void bpf_samples_stop(BpfSamples *samples)
{
    g_hash_table_remove_all(samples->events);
}

void bpf_samples_free(BpfSamples *samples)
{
    g_hash_table_unref(samples->events);
    g_array_unref(samples->copies);
    g_clear_pointer(&samples->walker, walker_free);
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
    // Many CPUs can fill the ring faster than one empties it, so this stops after one ring's worth.
    samples->drain_bytes = bpf_map__max_entries(samples->bpf->maps.samples);
    ring_buffer__consume(samples->ring);
    Writer *writer = samples->collection->writer;
    take_lost_count(writer, "samples_lost", &samples->bpf->bss->lost_samples);
    take_lost_count(writer, "sampling_throttled", &samples->bpf->bss->throttles);
    if (samples->walker)
        walker_count_losses(samples->walker);
}
