// Follows each vCPU in and out of its guest and its VMM.
#pragma once

#include "host/collect/ledger/slots.bpf.h"
#include "host/collect/ledger/svm.bpf.h"

enum {
    IN_GUEST_MODE = 1,
    EXIT_UNKNOWN = 0, // KVM_EXIT_*; their header has a struct kvm_run of its own
    EXIT_HLT = 5,
    EXIT_INTR = 10,
    USUAL_REASON_OFFSET = 8,
    USUAL_ISA_OFFSET = 24,
};

// An open-addressed table. Only its own vCPU writes to an entry.
DEFINE_MMAPABLE_ARRAY(exits, ExitCounts);

const volatile __u32 reason_offset; // in the record of kvm_exit
const volatile __u32 isa_offset;

static __always_inline __u64 read_poll_ns(struct kvm_vcpu *vcpu)
{
    if (!bpf_core_field_exists(vcpu->stat.generic.halt_poll_fail_ns))
        return 0;
    return BPF_CORE_READ(vcpu, stat.generic.halt_poll_success_ns) +
           BPF_CORE_READ(vcpu, stat.generic.halt_poll_fail_ns);
}

// Any ioctl loads a vCPU for a moment, but KVM remembers which thread runs it.
static __always_inline struct kvm_vcpu *adopt_vcpu(LiveThread *live, struct task_struct *task)
{
    if (!bpf_core_type_exists(struct kvm_vcpu))
        return NULL;
    struct kvm_vcpu *vcpu = task_loaded_vcpu(task);
    if (!vcpu || BPF_CORE_READ(vcpu, pid) != BPF_CORE_READ(task, thread_pid))
        return NULL;
    live->vcpu = (__u64)vcpu;
    live->halted_task = (__u64)vcpu + bpf_core_field_offset(struct kvm_vcpu, wait.task);
    live->queued_faults = (__u64)vcpu + bpf_core_field_offset(struct kvm_vcpu, async_pf.queued);
    live->kvm_run = (__u64)BPF_CORE_READ(vcpu, run);
    live->kvm_poll_ns = read_poll_ns(vcpu);
    live->identity.kvm_id = BPF_CORE_READ(vcpu, vcpu_id);
    barrier();
    live->identity.is_vcpu = true;
    return vcpu;
}

static __always_inline void seed_vcpu(LiveThread *live, struct task_struct *task)
{
    struct kvm_vcpu *vcpu = adopt_vcpu(live, task);
    if (vcpu && bpf_core_type_exists(struct kvm_vcpu))
        live->thread.budget.phase =
            BPF_CORE_READ(vcpu, mode) == IN_GUEST_MODE ? PHASE_GUEST : PHASE_EXIT;
}

// These two need none of KVM's types, since the scheduler's hooks may be loaded before KVM is.
static __always_inline bool is_in_kvm_halt(const LiveThread *live)
{
    __u64 task;
    bpf_probe_read_kernel(&task, sizeof(task), (void *)live->halted_task);
    return task;
}

// KVM also halts a vCPU that waits for a page. Or it tells the guest, which halts if it has nothing
// else to do. Neither is idleness.
static __always_inline ThreadState sleeping_state(const LiveThread *live)
{
    if (!live->halted_task)
        return THREAD_BLOCKED;
    if (live->thread.budget.phase == PHASE_VMM)
        return live->kvm_return == RETURN_HALT ? THREAD_HALTED : THREAD_BLOCKED;
    __u32 faults;
    bpf_probe_read_kernel(&faults, sizeof(faults), (void *)live->queued_faults);
    return !faults && is_in_kvm_halt(live) ? THREAD_HALTED : THREAD_BLOCKED;
}

// Returns the index of the entry, or one past the table.
__noinline __u32 claim_exit_counts(__u64 key, __u32 mask)
{
    ROLLED
    for (__u32 i = 0; i < EXIT_PROBES; i++) {
        __u32 index = exit_counts_index(key, i, mask);
        ExitCounts *counts = bpf_map_lookup_elem(&exits, &index);
        if (counts && (counts->key == key ||
                       (!counts->key && __sync_val_compare_and_swap(&counts->key, 0, key) == 0)))
            return index;
    }
    __sync_fetch_and_add(&counters.lost_exits, 1);
    return mask + 1;
}

static __always_inline ExitCounts *find_exit_counts(__u64 key, __u32 mask)
{
    __u32 index = exit_counts_index(key, 0, mask);
    ExitCounts *counts = bpf_map_lookup_elem(&exits, &index);
    if (counts && counts->key == key)
        return counts;
    index = claim_exit_counts(key, mask);
    return bpf_map_lookup_elem(&exits, &index);
}

static __always_inline void vm_entry_or_exit(ExitReason reason)
{
    Cpu *cpu = ledger_this_cpu();
    if (!cpu)
        return;
    if (!reason && !cpu->has_entries)
        cpu->has_entries = true;
    Slot slot = cpu->current;
    LiveThread *live = ledger_thread(slot);
    if (!live)
        return;
    ExitReason ending = live->thread.budget.exit;
    ExitCounts *counts = ending ? find_exit_counts(exit_key(slot, ending), cpu->exit_mask) : NULL;
    thread_vm_entry_or_exit(&live->thread, bpf_ktime_get_ns(), reason, counts);
}

SEC("raw_tp/kvm_entry")
int BPF_PROG(on_kvm_entry)
{
    vm_entry_or_exit(0);
    return 0;
}

static __always_inline __u32 read_field(void *record, __u32 offset)
{
    __u32 value = 0;
    bpf_probe_read_kernel(&value, sizeof(value), record + offset);
    return value;
}

// Only the classic tracepoint has the reason on every kernel and CPU. Filling in its record also
// makes KVM fetch the guest's instruction pointer, which the sampler needs on Intel.
SEC("tracepoint")
int on_kvm_exit(void *record)
{
    if (reason_offset == USUAL_REASON_OFFSET && isa_offset == USUAL_ISA_OFFSET)
        vm_entry_or_exit(exit_reason(*(__u32 *)(record + USUAL_ISA_OFFSET),
                                     *(__u32 *)(record + USUAL_REASON_OFFSET)));
    else
        vm_entry_or_exit(
            exit_reason(read_field(record, isa_offset), read_field(record, reason_offset)));
    return 1; // 0 would hide the event from perf
}

// User space runs this to choose between the classic hook and these.
SEC("raw_tp")
int BPF_PROG(knows_svm)
{
    return svm_is_known();
}

// AMD leaves the reason and the registers in memory, so no record need be filled in.
SEC("raw_tp/kvm_exit")
int BPF_PROG(on_svm_exit, __u64 first)
{
    bool is_reason = first == (__u32)first; // up to Linux 5.15; after that, the vCPU
    vm_entry_or_exit(exit_reason(ISA_SVM, is_reason ? first : svm_exit_code((void *)first, false)));
    return 0;
}

// A program of its own, since Linux 5.15 refuses an unknown function even where it is not reached.
SEC("raw_tp/kvm_exit")
int BPF_PROG(on_svm_exit_casting, struct kvm_vcpu *vcpu)
{
    vm_entry_or_exit(exit_reason(ISA_SVM, svm_exit_code(vcpu, true)));
    return 0;
}

// Before Linux 6.5, AMD traces an exit only after the host has taken its interrupts.
SEC("raw_tp")
int BPF_PROG(on_interrupt)
{
    const Cpu *cpu = ledger_this_cpu();
    LiveThread *live = cpu ? ledger_thread(cpu->current) : NULL;
    if (live && live->thread.budget.phase == PHASE_GUEST)
        thread_interrupted(&live->thread, bpf_ktime_get_ns());
    return 0;
}

// A run that was asked to return at once keeps the reason of the run before, if there was one.
static __always_inline KvmReturn read_kvm_return(const LiveThread *live)
{
    struct {
        __u8 request_interrupt_window;
        __u8 immediate_exit;
        __u8 padding[6];
        __u32 exit_reason;
    } run;
    bpf_probe_read_kernel(&run, sizeof(run), (void *)live->kvm_run);
    if (run.exit_reason == EXIT_HLT)
        return RETURN_HALT;
    if (run.exit_reason == EXIT_INTR || (run.immediate_exit && run.exit_reason != EXIT_UNKNOWN))
        return RETURN_KICK;
    return RETURN_REQUEST;
}

// KVM loads the guest's FPU state as KVM_RUN begins, and puts it away as it returns.
SEC("raw_tp/kvm_fpu")
int BPF_PROG(on_kvm_fpu, int is_loading)
{
    struct task_struct *task = bpf_get_current_task_btf();
    Slot slot = peek_slot(task);
    LiveThread *live = ledger_thread(slot);
    if (!live)
        return 0;
    if (!live->vcpu && adopt_vcpu(live, task))
        emit_event(&(LedgerEvent){ .kind = EVENT_VCPU, .slot = slot }, sizeof(LedgerEvent));
    if (!is_loading && live->kvm_run)
        live->kvm_return = read_kvm_return(live);
    thread_set_phase(&live->thread, bpf_ktime_get_ns(), is_loading ? PHASE_EXIT : PHASE_VMM);
    return 0;
}

SEC("raw_tp/kvm_vcpu_wakeup")
int BPF_PROG(on_kvm_halted, __u64 halt_ns)
{
    LiveThread *live = ledger_thread(peek_slot(bpf_get_current_task_btf()));
    // Without KVM's own count, all of a halt that was spent on the CPU is taken for polling.
    if (live && !bpf_core_type_exists(struct kvm_vcpu))
        thread_polled(&live->thread, bpf_ktime_get_ns(), halt_ns);
    if (!live || !live->vcpu)
        return 0;
    __u64 poll_ns = read_poll_ns((struct kvm_vcpu *)live->vcpu);
    if (poll_ns != live->kvm_poll_ns)
        thread_polled(&live->thread, bpf_ktime_get_ns(), poll_ns - live->kvm_poll_ns);
    live->kvm_poll_ns = poll_ns;
    return 0;
}
