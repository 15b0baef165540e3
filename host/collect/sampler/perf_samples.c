#include "host/collect/sampler/perf_samples.h"

#include "host/collect/counters/event.h"
#include "host/collect/sampler/kvm_window.h"
#include "host/collect/sampler/record.h"
#include "mapping/tenant_map.h"

#include <asm/perf_regs.h>

typedef struct {
    ThreadIds ids;
    uint64_t start_ns;
    char name[PROCESS_NAME_BYTES];
    RowId tenant;
    RowId vcpu;
    unsigned read_age; // of its last look in /proc; 0 for none
    unsigned used_age;
} KnownThread;

struct PerfSamples {
    const Collection *collection;
    GHashTable *threads; // of KnownThread, by TID
    unsigned age;
    bool copies_stack;
    bool can_be_guests; // else the event is one that the host's code raises
    int64_t aged_ns;
    KvmWindow window;
};

// How every sample ends.
typedef struct {
    uint64_t address;
    uint64_t flags;
} HostRegisters;

// perf gives every copy the same room, and a full ring loses samples, so `auto` keeps them small.
static uint32_t choose_copy_bytes(const struct perf_event_attr *attr,
                                  const CollectSettings *settings)
{
    enum {
        AUTO_BYTES_PER_S = 1000000 // on each CPU
    };
    if (settings->call_graph == CALL_GRAPH_DWARF)
        return STACK_PIECE_BYTES;
    if (settings->call_graph == CALL_GRAPH_FP || !event_is_clock(attr))
        return 0;
    return MIN(AUTO_BYTES_PER_S / settings->sample_hz, STACK_PIECE_BYTES) & ~7U;
}

PerfSamples *perf_samples_new(const Collection *collection, struct perf_event_attr *event)
{
    event->sample_type = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_INTR;
    event->sample_regs_intr = 1ULL << PERF_REG_X86_IP | 1ULL << PERF_REG_X86_FLAGS;
    event->sample_stack_user = choose_copy_bytes(event, collection->settings);
    if (event->sample_stack_user) {
        event->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        event->sample_regs_user = user_state_perf_mask();
    }
    PerfSamples *samples = g_new(PerfSamples, 1);
    *samples = (PerfSamples){ collection, g_hash_table_new_full(NULL, NULL, NULL, g_free), 1,
                              event->sample_stack_user > 0,
                              event_is_clock(event) || event_is_hardware(event) };
    return samples;
}

void perf_samples_free(PerfSamples *samples)
{
    kvm_window_forget(&samples->window);
    g_hash_table_unref(samples->threads);
    g_free(samples);
}

static gboolean is_unused(G_GNUC_UNUSED void *tid, void *thread, void *samples)
{
    return ((KnownThread *)thread)->used_age != ((PerfSamples *)samples)->age;
}

// Threads move between cgroups, so each is looked up again after a second.
static void age_threads(PerfSamples *samples, const union perf_event *record)
{
    int64_t time_ns = (int64_t)perf_record_id(record)->time_ns;
    if (time_ns - samples->aged_ns < NS_PER_S)
        return;
    g_hash_table_foreach_remove(samples->threads, is_unused, samples);
    samples->age++;
    samples->aged_ns = time_ns;
}

static KnownThread *find_thread(PerfSamples *samples, pid_t pid, pid_t tid)
{
    KnownThread *thread = g_hash_table_lookup(samples->threads, GINT_TO_POINTER(tid));
    if (!thread) {
        thread = g_new(KnownThread, 1);
        *thread = (KnownThread){ .ids = { .host_pid = pid, .host_tid = tid } };
        g_hash_table_insert(samples->threads, GINT_TO_POINTER(tid), thread);
    }
    thread->used_age = samples->age;
    return thread;
}

// A thread that has gone, or whose TID is already another's, keeps what was known of it.
static void read_thread(PerfSamples *samples, KnownThread *thread, int64_t time_ns)
{
    if (thread->read_age == samples->age)
        return;
    thread->read_age = samples->age;
    ThreadOwner owner;
    ThreadStat own, leader;
    ThreadIds ids;
    pid_t tid = thread->ids.host_tid;
    if (!tenant_map_find_thread(samples->collection->tenants, tid, &owner) ||
        !thread_read_ids("/proc", tid, &ids) || !thread_read_stat("/proc", ids.host_pid, &leader) ||
        !thread_read_stat("/proc", tid, &own) || own.state == 'Z' ||
        (int64_t)own.start_ns >
            time_ns + clock_now_ns(CLOCK_BOOTTIME) - clock_now_ns(CLOCK_MONOTONIC))
        return;
    thread->ids = ids;
    thread->start_ns = leader.start_ns;
    g_strlcpy(thread->name, leader.name, sizeof thread->name);
    thread->tenant = owner.tenant->id;
    thread->vcpu = owner.vcpu ? owner.vcpu->id : 0;
}

static void set_owner(PerfSamples *samples, Sample *sample, const PerfSampleId *id)
{
    sample->tenant = HOST_TENANT;
    if (!id->tid)
        return;
    KnownThread *thread = find_thread(samples, (pid_t)id->pid, (pid_t)id->tid);
    read_thread(samples, thread, sample->time_ns);
    sample->thread = thread->ids;
    sample->start_ns = thread->start_ns;
    memcpy(sample->name, thread->name, sizeof sample->name);
    sample->vcpu = thread->vcpu;
    if (thread->tenant)
        sample->tenant = thread->tenant;
    else
        writer_count(samples->collection->writer, "samples_without_tenant", 1);
}

// The addresses that follow the marker of CONTEXT.
static Chain find_chain(const uint64_t *words, size_t count, uint64_t context)
{
    size_t first = 0;
    while (first < count && words[first++] != context)
        continue;
    size_t end = first;
    while (end < count && words[end] < (uint64_t)PERF_CONTEXT_MAX)
        end++;
    return (Chain){ words + first, end - first };
}

// WORDS are the ABI, the registers, the room for the stack, the stack, and how much of it is
// filled.
static void set_user_state(Sample *sample, const uint64_t *words)
{
    uint64_t abi = *words++;
    if (abi == PERF_SAMPLE_REGS_ABI_NONE || !sample->user.depth)
        return;
    UserState *state = sample->user_state = g_new0(UserState, 1);
    user_state_set_perf_registers(state, abi, user_state_perf_mask(), words);
    words += USER_REGISTERS;
    uint64_t room = *words++;
    state->stack_size = room ? words[room / sizeof *words] : 0;
    state->stack = g_memdup2(words, state->stack_size);
}

static Sample *decode_host(const PerfSamples *samples, const PerfSample *head)
{
    const uint64_t *chain = (const uint64_t *)(head + 1) + 1;
    size_t count = chain[-1];
    Sample *sample = sample_new(find_chain(chain, count, PERF_CONTEXT_KERNEL),
                                find_chain(chain, count, PERF_CONTEXT_USER));
    if (samples->copies_stack)
        set_user_state(sample, chain + count);
    return sample;
}

static Sample *decode_in_kvm(PerfSamples *samples, const PerfSample *head)
{
    const HostRegisters *host = (const HostRegisters *)((const char *)head + head->header.size) - 1;
    if (!samples->can_be_guests ||
        kvm_window_was_busy(&samples->window, host->address, host->flags))
        return sample_new_in_kernel(host->address);
    Sample *sample = sample_new((Chain){ 0 }, (Chain){ 0 });
    sample_set_guest(sample, head->address);
    return sample;
}

Sample *perf_samples_decode(PerfSamples *samples, const union perf_event *record)
{
    age_threads(samples, record);
    const PerfSample *head = (const PerfSample *)record;
    unsigned mode = record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
    Sample *sample = mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER
                         ? decode_in_kvm(samples, head)
                         : decode_host(samples, head);
    sample->time_ns = (int64_t)head->id.time_ns;
    sample->cpu = (int)head->id.cpu;
    set_owner(samples, sample, &head->id);
    return sample;
}

// A child that is gone before we can look it up most likely stayed with its parent's tenant.
static void apply_fork(PerfSamples *samples, const struct perf_record_fork *fork)
{
    KnownThread *parent = find_thread(samples, (pid_t)fork->ppid, (pid_t)fork->ptid);
    read_thread(samples, parent, (int64_t)fork->time);
    KnownThread heir = *parent;
    if (fork->pid != fork->ppid) {
        heir.ids = (ThreadIds){ .host_pid = (pid_t)fork->pid };
        heir.start_ns = fork->time;
    }
    heir.ids.host_tid = (pid_t)fork->tid;
    heir.vcpu = 0;
    heir.read_age = 0;
    *find_thread(samples, (pid_t)fork->pid, (pid_t)fork->tid) = heir;
}

void perf_samples_apply(PerfSamples *samples, const union perf_event *record)
{
    age_threads(samples, record);
    if (record->header.type == PERF_RECORD_FORK) {
        apply_fork(samples, &record->fork);
    } else if (record->header.type == PERF_RECORD_COMM && record->comm.pid == record->comm.tid) {
        KnownThread *thread =
            find_thread(samples, (pid_t)record->comm.pid, (pid_t)record->comm.tid);
        g_strlcpy(thread->name, record->comm.comm, sizeof thread->name);
        thread->read_age = 0;
    }
}

void perf_samples_forget_kvm(PerfSamples *samples)
{
    kvm_window_forget(&samples->window);
}
