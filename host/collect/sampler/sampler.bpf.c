// The one sampler. A sample says who ran, for which exit, and where; and it marks the CPU, so that
// the ledger reports the waits that span it. The loader picks one of the programs at the end.
#include "host/collect/interpreters/call.bpf.h"
#include "host/collect/ledger/current.bpf.h"
#include "host/collect/sampler/guest.bpf.h"
#include "host/collect/sampler/record.h"
#include "host/collect/sampler/user_stack.bpf.h"
#include "host/collect/sampler/vcpu_x86.bpf.h"

#include <asm/ptrace.h>

const volatile bool copies_stack;
const volatile SampleRoute route;
const volatile __u64 wakeup_bytes;      // below this the reader's timer is soon enough
const volatile __u64 copy_limit_bytes;  // the rest of the ring is kept for the samples themselves
const volatile __u64 copy_ns_per_byte;  // each CPU's budget for copying; 0 for none
const volatile __u64 tracepoint_period; // perf runs a tracepoint's program at every hit

__u64 lost_samples;
__u64 throttles;

enum {
    PAGE_BYTES = 4096,
    SECOND_NS = 1000000000,
    CHAIN_ROOM_BYTES = 1024,
    TAIL_BYTES = sizeof(StackPiece) + STACK_PIECE_BYTES,
    FREE_COPY_BYTES = 1024, // past the budget: enough to leave a function that has no frame
};

typedef struct Scratch {
    __u64 hits;
    __u64 copies_paid_ns; // the budget is spent up to this time
    SampleRecord record;
    union {
        char tail[TAIL_BYTES];
        GuestWalk walk;
    };
} Scratch;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, PAGE_BYTES);
} samples SEC(".maps");

// The kernel never runs one of these programs inside another.
DEFINE_MAP(scratches, PERCPU_ARRAY, __u32, Scratch, 1);

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cred {
    struct {
        unsigned int val;
    } euid;
};

struct task_struct___sampler {
    const struct cred *real_cred;
};

struct hw_perf_event {
    __u64 interrupts;
};

struct perf_event {
    struct hw_perf_event hw;
};

struct bpf_perf_event_data_kern {
    struct perf_event *event;
};

#pragma clang attribute pop

static __always_inline void describe_task(SampleRecord *record, struct task_struct *task)
{
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    struct upid *inner = task_inner_upid(leader);
    __u64 ids = bpf_get_current_pid_tgid();
    record->host_pid = ids >> 32;
    record->host_tid = ids;
    record->pid = BPF_CORE_READ(inner, nr);
    record->host_uid = BPF_CORE_READ((struct task_struct___sampler *)task, real_cred, euid.val);
    record->start_ns = BPF_CORE_READ(leader, start_boottime);
    BPF_CORE_READ_INTO(&record->name, leader, comm);
}

static __always_inline void read_ledger(SampleRecord *record)
{
    Cpu *cpu = ledger_this_cpu();
    if (!cpu)
        return;
    cpu->last_sample_ns = record->time_ns;
    record->slot = ledger_current_slot(cpu->current);
    const LiveThread *live = ledger_thread(record->slot);
    if (live)
        record->exit = live->thread.budget.exit;
    if (live && record->exit)
        record->exit_address = vcpu_registers((void *)live->vcpu).ip;
}

static __always_inline __u64 take_chain(void *context, char *to, __u64 flags)
{
    long bytes = bpf_get_stack(context, to, MAX_CHAIN_BYTES, flags);
    __u64 kept = bytes > 0 ? bytes : 0;
    barrier_var(kept); // or the mask, which is for the verifier, would go
    return kept & (CHAIN_ROOM_BYTES - 1);
}

static __always_inline __u64 ring_used_bytes(void)
{
    return bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA);
}

// Sends the stack's bytes from OFFSET up to a page's end, and returns how many. A read fails whole
// if any of it is absent, as an unused buffer may be, and then leaves zeros.
__noinline __u64 send_stack_piece(__u64 sp, __u64 offset, __u64 size, bool stops_at_hole)
{
    Scratch *scratch = bpf_map_lookup_elem(&scratches, &(__u32){ 0 });
    if (!scratch)
        return 0;
    StackPiece *piece = (StackPiece *)scratch->tail;
    *piece =
        (StackPiece){ RECORD_STACK_PIECE, scratch->record.cpu, offset, scratch->record.time_ns };
    __u64 filled = 0;
    for (int page = 0; page < STACK_PIECE_BYTES / PAGE_BYTES && offset + filled < size; page++) {
        __u64 from = sp + offset + filled;
        __u64 bytes = PAGE_BYTES - from % PAGE_BYTES;
        if (bpf_probe_read_user((char *)(piece + 1) + filled, bytes, (void *)from) && stops_at_hole)
            break;
        filled += bytes;
    }
    if (filled > size - offset)
        filled = size - offset;
    barrier_var(filled);
    if (!filled || filled > STACK_PIECE_BYTES ||
        bpf_ringbuf_output(&samples, piece, sizeof *piece + filled, BPF_RB_NO_WAKEUP))
        return 0;
    return filled;
}

// As the ring fills, the deepest stacks are the first to be cut. A CPU may save up a second's
// budget.
static __always_inline __u64 allow_copy(Scratch *scratch, __u64 size)
{
    __u64 now_ns = scratch->record.time_ns, used = ring_used_bytes();
    __u64 most = used < copy_limit_bytes ? (copy_limit_bytes - used) / 8 : 0;
    if (size > most)
        size = most;
    if (scratch->copies_paid_ns > now_ns)
        return size < FREE_COPY_BYTES ? size : FREE_COPY_BYTES;
    if (scratch->copies_paid_ns + SECOND_NS < now_ns)
        scratch->copies_paid_ns = now_ns - SECOND_NS;
    scratch->copies_paid_ns += size * copy_ns_per_byte;
    return size;
}

// A function of its own, which the verifier checks once.
__noinline int send_stack(__u64 sp, __u64 depth)
{
    Scratch *scratch = bpf_map_lookup_elem(&scratches, &(__u32){ 0 });
    if (!scratch)
        return 0;
    __u64 size = allow_copy(scratch, depth ?: STACK_PIECE_BYTES - sp % PAGE_BYTES), sent = 0;
    for (int piece = 0; piece <= MAX_STACK_BYTES / STACK_PIECE_BYTES && sent < size; piece++) {
        __u64 bytes = send_stack_piece(sp, sent, size, !depth);
        if (!bytes || !depth)
            break;
        sent += bytes;
    }
    return 0;
}

// These two return the length of the tail.
static __always_inline __u64 describe_host(void *context, Scratch *scratch, void *task)
{
    const struct pt_regs *saved = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    bool has_user_stack = user_stack_exists(task, saved);
    if (has_user_stack && copies_stack)
        send_stack(user_register(&saved->rsp), user_stack_depth(task, saved));
    __u64 bytes = take_chain(context, scratch->tail, 0);
    scratch->record.kernel_bytes = bytes;
    if (!has_user_stack)
        return bytes;
    bytes += take_chain(context, scratch->tail + bytes, BPF_F_USER_STACK);
    if (!copies_stack)
        return bytes;
    scratch->record.kind = RECORD_USER_STATE;
    scratch->record.keys = process_keys(scratch->record.host_uid);
    bpf_probe_read_kernel(scratch->tail + bytes, sizeof *saved, saved);
    return bytes + sizeof *saved;
}

static __always_inline __u64 describe_guest(Scratch *scratch, struct kvm_vcpu *vcpu, bool walks)
{
    GuestRegisters at = vcpu_registers((void *)vcpu);
    scratch->record.kind = RECORD_GUEST;
    scratch->record.address = at.ip;
    scratch->record.exit = scratch->record.exit_address = 0;
    if (!walks || !bpf_core_type_exists(struct kvm_vcpu))
        return 0;
    __u64 allowed = allow_copy(scratch, GUEST_STACK_BYTES);
    __u64 bytes = walk_guest(vcpu, scratch->record.host_pid, at, allowed, &scratch->walk);
    if (allowed > FREE_COPY_BYTES) // it has been paid for, but most samples take far less
        scratch->copies_paid_ns += (bytes - allowed) * copy_ns_per_byte;
    if (bytes)
        scratch->record.kind = RECORD_GUEST_WALK;
    return bytes;
}

// The context of a perf event begins with the host's registers, and that of a tracepoint does not.
static __always_inline void take_sample(void *context, bool has_registers, __u64 period,
                                        bool walks_guests)
{
    Scratch *scratch = bpf_map_lookup_elem(&scratches, &(__u32){ 0 });
    if (!scratch || (period > 1 && ++scratch->hits % period))
        return;
    struct task_struct *task = (void *)bpf_get_current_task();
    scratch->record = (SampleRecord){ .time_ns = bpf_ktime_get_ns() };
    scratch->record.cpu = bpf_get_smp_processor_id();
    describe_task(&scratch->record, task);
    read_ledger(&scratch->record);

    struct kvm_vcpu *vcpu = task_loaded_vcpu(task);
    const struct pt_regs *registers = context;
    scratch->record.address = has_registers ? registers->rip : 0;
    scratch->record.is_in_kernel =
        has_registers ? (__s64)scratch->record.address < 0 : vcpu != NULL;
    __u64 bytes = has_registers && vcpu_was_in_guest(vcpu, route, registers->rsp)
                      ? describe_guest(scratch, vcpu, walks_guests)
                      : describe_host(context, scratch, task);
    barrier_var(bytes);
    __u64 wakeup = ring_used_bytes() >= wakeup_bytes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
    if (bytes > sizeof *scratch - offsetof(Scratch, tail) ||
        bpf_ringbuf_output(&samples, &scratch->record, sizeof(SampleRecord) + bytes, wakeup))
        __sync_fetch_and_add(&lost_samples, 1);
    else if (scratch->record.kind == RECORD_USER_STATE)
        call_walker(context, scratch->record.time_ns, scratch->record.keys);
}

// The kernel marks an event as it stops it for the rest of the tick, and then takes a last sample.
// It also stops one on an idle CPU that has gone long without a tick, which loses nothing.
static __always_inline void count_throttle(struct bpf_perf_event_data_kern *context)
{
    if (bpf_get_current_pid_tgid() && BPF_CORE_READ(context, event, hw.interrupts) == ~0ULL)
        __sync_fetch_and_add(&throttles, 1);
}

SEC("perf_event")
int sample(void *context)
{
    count_throttle(context);
    take_sample(context, true, 1, false);
    return 0;
}

// A program of its own, so that the verifier sees the walk only when it is asked for.
SEC("perf_event")
int sample_guests(void *context)
{
    count_throttle(context);
    take_sample(context, true, 1, true);
    return 0;
}

// Returning 0 would hide the event from every counter, ours included.
SEC("tracepoint")
int sample_tracepoint(void *context)
{
    take_sample(context, false, tracepoint_period, false);
    return 1;
}
