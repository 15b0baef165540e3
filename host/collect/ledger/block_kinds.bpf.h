// Tells why a thread sleeps, from its flags and from the system call that it is in. No stack is
// walked, so this can run at a switch.
#pragma once

#include "host/collect/ledger/kvm.bpf.h"
#include "host/collect/ledger/vmm_lock.bpf.h"

#include <asm/unistd.h>
#include <linux/magic.h>
#include <linux/stat.h>

enum {
    TASK_UNINTERRUPTIBLE = 0x2,
    TASK_STOPPED = 0x4,
    TASK_TRACED = 0x8,
    TASK_WAKEKILL = 0x100,
    TASK_NOLOAD = 0x400,
    TASK_FROZEN = 0x8000,
    PF_FROZEN = 0x10000, // in place of TASK_FROZEN, before Linux 6.1
    PF_KTHREAD = 0x200000,
    JOBCTL_TRAP_FREEZE = 1 << 23, // by cgroup v2
    BDI_CAP_WRITEBACK = 1,
    MM_SWAPENTS = 2,
    NO_SYSTEM_CALL = -1, // an exception, which as a rule is a page fault
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs___sleep {
    unsigned long di, si, dx, orig_ax;
};

struct backing_dev_info {
    unsigned int capabilities;
};

struct super_block {
    unsigned long s_magic;
    struct backing_dev_info *s_bdi;
};

struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
};

struct file {
    struct inode *f_inode;
};

struct fdtable {
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct percpu_counter {
    __s64 count;
};

struct mm_struct___sleep {
    struct percpu_counter rss_stat[MM_SWAPENTS + 1];
};

// Before Linux 6.2.
struct mm_struct___atomic {
    struct {
        struct {
            __s64 counter;
        } count[MM_SWAPENTS + 1];
    } rss_stat;
};

struct task_struct___sleep {
    unsigned int flags;
    unsigned int in_iowait : 1;
    unsigned int in_memstall : 1;
    unsigned long jobctl;
    struct task_struct *parent;
    struct mm_struct___sleep *mm;
    struct files_struct *files;
};

#pragma clang attribute pop

// A sleeping task, and how it entered the kernel.
typedef struct Sleeper {
    __u64 arguments[3];
    int call;
    __u32 state;
    bool is_kernel_thread;
    bool is_paused;
    bool is_in_iowait;
    bool is_in_memstall; // which needs the kernel's pressure accounting
} Sleeper;

// Every request to a disk may come here, so this takes a pointer whose type the verifier knows.
// Each read is then a load, and not a call.
static __always_inline Sleeper read_sleeper(struct task_struct *task)
{
    const struct task_struct___sleep *own = (void *)task;
    const struct pt_regs___sleep *entry = (void *)bpf_task_pt_regs(task);
    __u32 state = task->__state;
    return (Sleeper){
        .arguments = { entry->di, entry->si, entry->dx },
        .call = (int)entry->orig_ax,
        .state = state,
        .is_kernel_thread = own->flags & PF_KTHREAD,
        .is_paused = (state & (TASK_STOPPED | TASK_TRACED | TASK_FROZEN)) |
                     (own->flags & PF_FROZEN) | (own->jobctl & JOBCTL_TRAP_FREEZE),
        // NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): a field has one of four sizes
        .is_in_iowait = BPF_CORE_READ_BITFIELD(own, in_iowait),
        .is_in_memstall =
            bpf_core_field_exists(own->in_memstall) && BPF_CORE_READ_BITFIELD(own, in_memstall),
        // NOLINTEND(clang-analyzer-core.uninitialized.Assign)
    };
}

static __always_inline bool has_swapped(struct task_struct___sleep *task)
{
    struct mm_struct___sleep *mm = BPF_CORE_READ(task, mm);
    if (bpf_core_field_exists(mm->rss_stat[MM_SWAPENTS].count))
        return BPF_CORE_READ(mm, rss_stat[MM_SWAPENTS].count) > 0;
    return BPF_CORE_READ((struct mm_struct___atomic *)mm, rss_stat.count[MM_SWAPENTS].counter) > 0;
}

// Whether a descriptor leads to storage, and not to a pipe, a socket or a file of the kernel's.
static __always_inline bool is_stored_file(struct task_struct___sleep *task, __u32 fd)
{
    struct file *file = NULL;
    bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(task, files, fdt, fd) + fd);
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    struct super_block *mount = BPF_CORE_READ(inode, i_sb);
    __u32 type = BPF_CORE_READ(inode, i_mode) & S_IFMT;
    if (type != S_IFREG)
        return type == S_IFBLK;
    return BPF_CORE_READ(mount, s_bdi, capabilities) & BDI_CAP_WRITEBACK ||
           BPF_CORE_READ(mount, s_magic) == OVERLAYFS_SUPER_MAGIC;
}

// What a wait for storage in a system call would be.
__noinline int storage_kind(int call)
{
    switch (call) {
    case NO_SYSTEM_CALL:
    case __NR_read:
    case __NR_pread64:
    case __NR_readv:
    case __NR_preadv:
    case __NR_preadv2:
        return BLOCK_READ;
    case __NR_write:
    case __NR_pwrite64:
    case __NR_writev:
    case __NR_pwritev:
    case __NR_pwritev2:
        return BLOCK_WRITE;
    case __NR_fsync:
    case __NR_fdatasync:
    case __NR_sync:
    case __NR_syncfs:
    case __NR_sync_file_range:
    case __NR_msync:
        return BLOCK_FLUSH;
    default:
        return BLOCK_DISK;
    }
}

// A wait for a journal, for NFS or for an inode's lock is not marked as iowait. And the kernel
// marks a swap-in as a memory stall only if it thinks that the page was in active use.
static __always_inline BlockKind uninterruptible_kind(const Sleeper *sleeper,
                                                      const LiveThread *live)
{
    struct task_struct___sleep *task = (void *)live->task;
    bool is_fault = sleeper->call == NO_SYSTEM_CALL;
    BlockKind kind = storage_kind(sleeper->call);
    if (sleeper->is_in_iowait)
        return is_fault && has_swapped(task) ? BLOCK_MEMORY : kind;
    if (is_fault || kind == BLOCK_DISK)
        return BLOCK_OTHER;
    return kind == BLOCK_FLUSH || is_stored_file(task, sleeper->arguments[0]) ? kind : BLOCK_OTHER;
}

// After vfork() a parent waits for its child, whose time counts already.
static __always_inline bool awaits_child(const Sleeper *sleeper)
{
    int call = sleeper->call;
    return sleeper->state & TASK_WAKEKILL &&
           (call == __NR_vfork || call == __NR_clone || call == __NR_clone3);
}

// For any thread but a vCPU inside KVM_RUN.
static __always_inline BlockKind thread_kind(const Sleeper *sleeper, const LiveThread *live)
{
    if ((sleeper->state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) != TASK_UNINTERRUPTIBLE)
        return BLOCK_NONE;
    if (sleeper->is_in_memstall)
        return BLOCK_MEMORY;
    return awaits_child(sleeper) ? BLOCK_NONE : uninterruptible_kind(sleeper, live);
}

// Inside KVM_RUN, all I/O is for the guest's memory.
static __always_inline BlockKind kvm_kind(const Sleeper *sleeper, const LiveThread *live)
{
    if (sleeper->is_in_memstall || sleeper->is_in_iowait || is_in_kvm_halt(live))
        return BLOCK_MEMORY;
    return BLOCK_OTHER;
}

// For a vCPU's interruptible sleep in its VMM. A VMM that naps, or waits for events or on a
// condition, does so by design, unless it has called the vCPU back for that. One that waits for a
// back end to take or answer a request keeps its guest waiting.
static __always_inline BlockKind vmm_kind(const Sleeper *sleeper, KvmReturn reason)
{
    switch (sleeper->call) {
    case __NR_futex:
        if (futex_is_mutex(sleeper->arguments[1], sleeper->arguments[2]))
            return BLOCK_VMM_LOCK;
        return reason == RETURN_KICK ? BLOCK_PAUSED : BLOCK_NONE;
    case __NR_ppoll:
    case __NR_write:
    case __NR_writev:
    case __NR_sendmsg:
    case __NR_recvmsg:
        return reason == RETURN_HALT ? BLOCK_NONE : BLOCK_OTHER;
    default:
        return BLOCK_NONE;
    }
}

// Returns the kind of block, and notes the lock that a vCPU waits for. Kernel threads are left out:
// many of them idle in an uninterruptible sleep.
__noinline int classify_sleep(Slot slot, const struct Sleeper *sleeper)
{
    LiveThread *live = ledger_thread(slot);
    if (!live || !sleeper || sleeper->state & TASK_DEAD || sleeper->is_kernel_thread)
        return BLOCK_NONE;
    live->sleep.culprit = (ThreadRef){ 0 };
    if (sleeper->is_paused)
        return BLOCK_PAUSED;
    if (live->vcpu && live->thread.budget.phase != PHASE_VMM)
        return sleeping_state(live) == THREAD_HALTED ? BLOCK_NONE : kvm_kind(sleeper, live);
    if (sleeper->state & TASK_UNINTERRUPTIBLE)
        return thread_kind(sleeper, live);
    live->sleep.awaited_lock = sleeper->arguments[0];
    live->sleep.kind_if_vcpu = vmm_kind(sleeper, live->kvm_return);
    return live->vcpu ? live->sleep.kind_if_vcpu : BLOCK_NONE;
}
