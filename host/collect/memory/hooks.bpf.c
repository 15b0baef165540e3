// Counts whose allocations cause reclaim, and who takes pages from each guest. Nothing here runs
// for an allocation that finds free memory.

#include "host/collect/guest_memory/memslots.bpf.h"
#include "host/collect/ledger/current.bpf.h"
#include "host/collect/memory/shared.h"

enum {
    PF_MEMALLOC = 0x800,
    PF_KTHREAD = 0x200000,
    GFP_DIRECT_RECLAIM = 0x400,
    MMU_NOTIFY_PROTECTION_VMA = 2,
    MR_COMPACTION = 0,
    MR_SYSCALL = 3,
    MR_NUMA_MISPLACED = 5,
    MADV_DONTNEED = 4,
    MADV_REMOVE = 9,
    SYS_MPROTECT = 10,
    SYS_MADVISE = 28,
    SYS_FALLOCATE = 285,
    PAGE_BYTES = 4096,
};

enum {
    MAX_SUMS = 4096,
    MAX_MIGRATORS = 1024,
    MAX_CGROUP_DEPTH = 16,
    MAX_NOTIFIERS = 4,
    MAX_MEMSLOT_STEPS = 24,
    SEARCHED_WORDS = 128,
};

enum cgroup_subsys_id___memory {
    memory_cgrp_id___memory,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct reclaim_state {
    char unused;
};

struct mem_cgroup {
    struct cgroup_subsys_state css;
};

struct scan_control {
    struct mem_cgroup *target_mem_cgroup;
    unsigned int proactive : 1;
    struct reclaim_state reclaim_state;
};

struct mmu_notifier_subscriptions {
    struct hlist_head list;
};

struct mm_struct {
    struct task_struct *owner;
    struct mmu_notifier_subscriptions *notifier_subscriptions;
};

struct task_struct___memory {
    unsigned int flags;
    struct mm_struct *mm;
    struct reclaim_state *reclaim_state;
};

struct pt_regs___memory {
    unsigned long dx;
    unsigned long orig_ax;
};

struct mmu_notifier {
    struct hlist_node hlist;
};

struct mmu_notifier_range {
    struct mm_struct *mm;
    unsigned long start;
    unsigned long end;
    enum mmu_notifier_event {
        MMU_NOTIFY_UNMAP
    } event;
};

struct rb_node {
    struct rb_node *rb_right;
    struct rb_node *rb_left;
};

struct rb_root {
    struct rb_node *rb_node;
};

struct rb_root_cached {
    struct rb_root rb_root;
};

struct interval_tree_node {
    struct rb_node rb; // comes first
    unsigned long start;
    unsigned long last;
    unsigned long __subtree_last;
};

struct kvm_memslots___memory {
    struct rb_root_cached hva_tree;
};

struct kvm___memory {
    struct mmu_notifier mmu_notifier;
};

#pragma clang attribute pop

__u64 lost_reclaims;
__u64 lost_unmaps;
bool has_reclaims; // these two spare user space the draining of an empty map
bool has_unmaps;

DEFINE_MAP(reclaim_sums, HASH, ReclaimKey, ReclaimSums, MAX_SUMS);
DEFINE_MAP(unmap_sums, HASH, UnmapKey, UnmapSums, MAX_SUMS);
DEFINE_MAP(migrate_reasons, HASH, __u32, __u32, MAX_MIGRATORS); // by TID, inside migrate_pages()

static __always_inline Slot current_slot(void)
{
    const Cpu *cpu = ledger_this_cpu();
    return ledger_current_slot(cpu ? cpu->current : SLOT_UNKNOWN);
}

static __always_inline struct task_struct___memory *current_task(void)
{
    return (struct task_struct___memory *)bpf_get_current_task();
}

// What the running thread is reclaiming for, or NULL. Reclaim that was asked for through
// memory.reclaim or madvise() answers no shortage, and gives NULL too.
static __always_inline struct scan_control *current_shortage(void)
{
    struct task_struct___memory *task = current_task();
    void *state = BPF_CORE_READ(task, reclaim_state);
    if (!state)
        return NULL;
    struct scan_control *scan = state - bpf_core_field_offset(struct scan_control, reclaim_state);
    if (bpf_core_field_exists(scan->proactive) && BPF_CORE_READ_BITFIELD_PROBED(scan, proactive))
        return NULL;
    return scan;
}

static __always_inline __u64 limit_id(struct mem_cgroup *limit)
{
    return limit ? BPF_CORE_READ(limit, css.cgroup, kn, id) : 0;
}

// Whoever lowers a limit reclaims for it too, and has allocated nothing.
static __always_inline bool is_under_limit(struct mem_cgroup *limit)
{
    struct task_struct *task = (void *)current_task();
    struct cgroup_subsys_state *state =
        css_set_state(BPF_CORE_READ(task, cgroups),
                      bpf_core_enum_value(enum cgroup_subsys_id___memory, memory_cgrp_id___memory));
    for (int i = 0; state && i < MAX_CGROUP_DEPTH; i++, state = BPF_CORE_READ(state, parent))
        if (state == (void *)limit + bpf_core_field_offset(struct mem_cgroup, css))
            return true;
    return false;
}

// The kernel's threads allocate for others, as when they bring a guest's page back from swap.
static __always_inline void count_reclaim(__u64 limit, bool is_allocator, __u64 pages)
{
    struct task_struct___memory *task = current_task();
    bool is_to_blame = is_allocator && !(BPF_CORE_READ(task, flags) & PF_KTHREAD);
    ReclaimKey key = { limit, is_to_blame ? current_slot() : SLOT_UNKNOWN };
    ReclaimSums *sums = map_lookup_or_add(&reclaim_sums, &key, &(ReclaimSums){ 0 });
    if (!sums) {
        __sync_fetch_and_add(&lost_reclaims, 1);
        return;
    }
    __sync_fetch_and_add(&sums->count, 1);
    __sync_fetch_and_add(&sums->pages, pages);
    has_reclaims = true;
}

SEC("raw_tp")
int BPF_PROG(on_reclaim_end, unsigned long pages)
{
    struct scan_control *scan = current_shortage();
    if (!scan)
        return 0;
    struct mem_cgroup *limit = BPF_CORE_READ(scan, target_mem_cgroup);
    count_reclaim(limit_id(limit), !limit || is_under_limit(limit), pages);
    return 0;
}

// An allocation that may not sleep can be an interrupt's, and so not the running thread's.
SEC("raw_tp")
int on_kswapd_wakeup(struct bpf_raw_tracepoint_args *context)
{
    __u64 gfp_flags = context->args[3];
    count_reclaim(0, gfp_flags & GFP_DIRECT_RECLAIM, 0);
    return 0;
}

SEC("raw_tp")
int on_migrate_start(struct bpf_raw_tracepoint_args *context)
{
    __u32 tid = bpf_get_current_pid_tgid(), reason = context->args[1];
    bpf_map_update_elem(&migrate_reasons, &tid, &reason, BPF_ANY);
    return 0;
}

SEC("raw_tp")
int on_migrate_end(void)
{
    __u32 tid = bpf_get_current_pid_tgid();
    bpf_map_delete_elem(&migrate_reasons, &tid);
    return 0;
}

// The VM whose address space ADDRESS, if it is a struct mmu_notifier_range that ends at END, is
// about; or 0. It is global so that the verifier goes through it once.
__noinline __u64 range_find_vm(__u64 address, __u64 end)
{
    struct mmu_notifier_range *range = (void *)address;
    struct mm_struct *mm = BPF_CORE_READ(range, mm);
    if (!mm || BPF_CORE_READ(range, end) != end)
        return 0;
    struct hlist_node *node = BPF_CORE_READ(mm, notifier_subscriptions, list.first);
    for (int i = 0; node && i < MAX_NOTIFIERS; i++, node = BPF_CORE_READ(node, next)) {
        struct kvm *kvm =
            (void *)node - bpf_core_field_offset(struct kvm___memory, mmu_notifier.hlist);
        if (BPF_CORE_READ(kvm, mm) == mm)
            return (__u64)kvm;
    }
    return 0;
}

// The tracepoint gives addresses, and not whose they are. But they come from a struct that names
// the address space, and that lies a few frames up the stack from the tracepoint's arguments.
static __always_inline struct kvm *find_vm(const __u64 *arguments, __u64 start, __u64 end,
                                           struct mmu_notifier_range **range)
{
    __u64 address;
    bpf_probe_read_kernel(&address, sizeof address, &arguments);
    for (int i = 0; i < SEARCHED_WORDS; i++) {
        __u64 word;
        address += sizeof word;
        if (bpf_probe_read_kernel(&word, sizeof word, (void *)address) != 0)
            break;
        if (word != start)
            continue;
        *range = (void *)address - bpf_core_field_offset(struct mmu_notifier_range, start);
        struct kvm *kvm = (void *)range_find_vm((__u64)*range, end);
        if (kvm)
            return kvm;
    }
    return NULL;
}

static __always_inline __u64 overlap(__u64 start, __u64 end, __u64 other_start, __u64 other_end)
{
    __u64 low = start > other_start ? start : other_start, high = end < other_end ? end : other_end;
    return high > low ? high - low : 0;
}

static __always_inline __u64 overlap_in_tree(struct kvm_memslots___memory *slots, __u64 start,
                                             __u64 end)
{
    struct interval_tree_node *node = (void *)BPF_CORE_READ(slots, hva_tree.rb_root.rb_node);
    for (int i = 0; node && i < MAX_MEMSLOT_STEPS; i++) {
        __u64 bytes =
            overlap(start, end, BPF_CORE_READ(node, start), BPF_CORE_READ(node, last) + 1);
        if (bytes)
            return bytes;
        struct interval_tree_node *left = (void *)BPF_CORE_READ(node, rb.rb_left);
        node = BPF_CORE_READ(left, __subtree_last) >= start
                   ? left
                   : (void *)BPF_CORE_READ(node, rb.rb_right);
    }
    return 0;
}

static __always_inline __u64 overlap_in_array(struct kvm_memslots *slots, __u64 start, __u64 end)
{
    struct kvm_memory_slot *slot = (void *)slots + bpf_core_field_offset(slots->memslots);
    int count = BPF_CORE_READ(slots, used_slots);
    for (int i = 0; i < count && i < MAX_MEMSLOT_STEPS; i++) {
        __u64 first = BPF_CORE_READ(slot, userspace_addr);
        __u64 bytes = overlap(start, end, first, first + BPF_CORE_READ(slot, npages) * PAGE_BYTES);
        if (bytes)
            return bytes;
        slot = (void *)slot + bpf_core_type_size(struct kvm_memory_slot);
    }
    return 0;
}

// How much of the range is in one of the guest's memory slots. The rest is the VMM's own memory.
__noinline __u64 count_guest_bytes(__u64 vm, __u64 start, __u64 end)
{
    struct kvm *kvm = (void *)vm;
    struct kvm_memslots *slots = BPF_CORE_READ(kvm, memslots[0]);
    if (bpf_core_field_exists(slots->id_hash))
        return overlap_in_tree((void *)slots, start, end);
    return overlap_in_array(slots, start, end);
}

static __always_inline bool is_ksmd(void)
{
    char name[8];
    bpf_get_current_comm(name, sizeof name);
    return name[0] == 'k' && name[1] == 's' && name[2] == 'm' && name[3] == 'd' && !name[4];
}

// Why one of the VMM's own threads unmaps. The NUMA balancer borrows them to protect pages.
static __always_inline UnmapCause find_own_cause(struct mmu_notifier_range *range)
{
    struct pt_regs___memory *registers = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    __u64 call = BPF_CORE_READ(registers, orig_ax), advice = BPF_CORE_READ(registers, dx);
    if ((int)BPF_CORE_READ(range, event) == MMU_NOTIFY_PROTECTION_VMA)
        return call == SYS_MPROTECT ? UNMAP_OTHER : UNMAP_NUMA;
    bool discards = call == SYS_FALLOCATE ||
                    (call == SYS_MADVISE && (advice == MADV_DONTNEED || advice == MADV_REMOVE));
    return discards ? UNMAP_BALLOON : UNMAP_OTHER;
}

static __always_inline UnmapCause find_cause(struct mmu_notifier_range *range, bool is_own)
{
    struct task_struct___memory *task = current_task();
    __u32 tid = bpf_get_current_pid_tgid(), flags = BPF_CORE_READ(task, flags);
    const __u32 *reason = bpf_map_lookup_elem(&migrate_reasons, &tid);
    if (reason && *reason == MR_COMPACTION)
        return UNMAP_COMPACTION;
    if (reason && *reason >= MR_SYSCALL && *reason <= MR_NUMA_MISPLACED)
        return UNMAP_NUMA;
    if (flags & PF_MEMALLOC)
        return UNMAP_RECLAIM;
    if (flags & PF_KTHREAD && is_ksmd())
        return UNMAP_KSM;
    return is_own ? find_own_cause(range) : UNMAP_OTHER;
}

SEC("raw_tp")
int BPF_PROG(on_unmap, unsigned long start, unsigned long end)
{
    struct mmu_notifier_range *range = NULL;
    struct kvm *kvm = find_vm((const __u64 *)ctx, start, end, &range);
    if (!kvm) {
        __sync_fetch_and_add(&lost_unmaps, 1);
        return 0;
    }
    __u64 bytes = count_guest_bytes((__u64)kvm, start, end);
    if (!bytes)
        return 0;

    struct task_struct___memory *task = current_task();
    struct mm_struct *mm = BPF_CORE_READ(kvm, mm);
    bool is_own = BPF_CORE_READ(task, mm) == mm;
    UnmapKey key = { .host_pid = BPF_CORE_READ(mm, owner, tgid),
                     .cause = find_cause(range, is_own) };
    UnmapSums initial = { 0 };
    struct scan_control *scan = key.cause == UNMAP_RECLAIM ? current_shortage() : NULL;
    if (scan) {
        key.is_shortage = true;
        key.limit = limit_id(BPF_CORE_READ(scan, target_mem_cgroup));
    } else if (!is_own) {
        key.slot = current_slot();
        bpf_get_current_comm(initial.thread, sizeof initial.thread);
    }

    UnmapSums *sums = map_lookup_or_add(&unmap_sums, &key, &initial);
    if (!sums) {
        __sync_fetch_and_add(&lost_unmaps, 1);
        return 0;
    }
    __sync_fetch_and_add(&sums->count, 1);
    __sync_fetch_and_add(&sums->bytes, bytes);
    has_unmaps = true;
    return 0;
}
