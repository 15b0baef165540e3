// What the hooks keep of each thread's sleeps, so that user space can say why it was blocked.
#pragma once

#include "host/ledger/state.h"

// Why a thread sleeps against its will.
typedef enum {
    BLOCK_NONE, // it is awake or idle, or its VMM chose to sleep
    BLOCK_MEMORY,
    BLOCK_READ, // these four wait for storage
    BLOCK_WRITE,
    BLOCK_FLUSH,
    BLOCK_DISK,
    BLOCK_VMM_LOCK,
    BLOCK_PAUSED,
    BLOCK_OTHER,
    BLOCK_KINDS,
} BlockKind;

// Why KVM_RUN last returned.
typedef enum {
    RETURN_REQUEST, // the guest wants something of its VMM
    RETURN_HALT,
    RETURN_KICK, // the VMM called the vCPU back
} KvmReturn;

enum {
    MUTEX_OWNER_OFFSET = 8, // of the owner's TID, in glibc's pthread_mutex_t
};

// A thread, which may have ended since and left its slot to another.
typedef struct ThreadRef {
    Slot slot;
    __u32 tid;
} ThreadRef;

// One sleep. The locks are addresses in the thread's process.
typedef struct Sleep {
    __u32 kind;
    __u32 kind_if_vcpu; // of a thread that was found asleep, and may be a vCPU outside KVM_RUN
    __u64 held_lock;    // which a vCPU has waited for; it stays from one sleep to the next
    __u64 awaited_lock;
    ThreadRef culprit; // the owner of that lock, or whoever stopped or froze the thread
    __u64 wchan;       // the address at which it sleeps, outside the scheduler's own functions
    __u64 wchan_ns;    // the start of the sleep for which that was found
} Sleep;

// The blocks that have ended, written under the sequence count of the thread's Schedule.
typedef struct BlockTotals {
    __u32 sleeps[BLOCK_KINDS]; // at BLOCK_NONE, the sum of the others
    __u64 blocked_ns[BLOCK_KINDS];
} BlockTotals;

// Whether the sleep is a block, or may be the reason for one.
static inline bool sleep_matters(const Sleep *sleep)
{
    return sleep->kind | sleep->held_lock;
}
