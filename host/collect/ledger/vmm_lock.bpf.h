// Tells a futex that is a contended mutex from one that is a condition, and finds the mutex's
// owner.
#pragma once

#include "host/collect/ledger/current.bpf.h"

#include <linux/futex.h>

enum {
    MUTEX_CONTENDED = 2, // in glibc, GLib and Rust
    RADIX_SLOTS = 64,
    RADIX_DEPTH = 4, // enough for any TID
    RADIX_NODE_TAG = 2,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct xa_node {
    unsigned char shift;
    void *slots[RADIX_SLOTS];
};

struct pid_namespace {
    struct {
        struct {
            void *xa_head;
        } idr_rt;
    } idr;
};

#pragma clang attribute pop

// glibc waits for a condition by the wall clock, unless it is told otherwise.
static __always_inline bool futex_is_mutex(__u32 operation, __u32 expected)
{
    operation &= ~FUTEX_PRIVATE_FLAG;
    return expected == MUTEX_CONTENDED &&
           (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
}

// The host's TID for one in the PID namespace of a task, or 0.
static __always_inline __u32 find_host_tid(struct task_struct *task, __u32 tid)
{
    struct upid *upid = task_inner_upid(task);
    void *entry = BPF_CORE_READ(upid, ns, idr.idr_rt.xa_head);
    for (int i = 0; i < RADIX_DEPTH && (__u64)entry & RADIX_NODE_TAG; i++) {
        struct xa_node *node = entry - RADIX_NODE_TAG;
        void **slots = (void *)node + bpf_core_field_offset(node->slots);
        bpf_probe_read_kernel(&entry, sizeof(entry),
                              &slots[(tid >> BPF_CORE_READ(node, shift)) % RADIX_SLOTS]);
    }
    struct pid *pid = entry;
    return BPF_CORE_READ(pid, numbers[0].nr);
}

static __always_inline ThreadRef find_thread(__u32 tid)
{
    const Slot *entry = tid_entry(tid);
    return (ThreadRef){ entry ? *entry : SLOT_UNKNOWN, tid };
}

// Notes that the lock for which a vCPU waits is held by OWNER, as its own process calls that
// thread. The number comes from the tenant's memory, so it may be anything. User space runs this
// too, for a vCPU that waited before the hooks came.
__noinline int name_holder(Slot slot, __u32 owner)
{
    LiveThread *live = ledger_thread(slot);
    if (!live || !owner)
        return false;
    ThreadRef found = find_thread(find_host_tid((struct task_struct *)live->task, owner));
    LiveThread *holder = ledger_thread(found.slot);
    if (!holder || holder == live || holder->identity.pid != live->identity.pid)
        return false;
    live->sleep.culprit = found;
    holder->sleep.held_lock = live->sleep.awaited_lock;
    return true;
}

SEC("raw_tp")
int BPF_PROG(tell_holder, Slot slot, __u32 owner)
{
    return name_holder(slot, owner);
}

// For a lock of the current process.
static __always_inline __u32 read_owner(__u64 lock)
{
    __u32 owner = 0;
    bpf_probe_read_user(&owner, sizeof(owner), (void *)lock + MUTEX_OWNER_OFFSET);
    return owner;
}

static __always_inline bool still_holds(struct task_struct *current, __u64 lock)
{
    struct upid *upid = task_inner_upid(current);
    return read_owner(lock) == BPF_CORE_READ(upid, nr);
}
