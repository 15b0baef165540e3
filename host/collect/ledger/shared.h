// What the ledger's BPF program and its loader share, beyond the state machine's own types.
#pragma once

#include "host/collect/ledger/sleep.h"

// What user space needs to tell whose thread this is, even after it has gone.
typedef struct Identity {
    __u64 cgroup_id;
    __u64 process_start_ns; // on CLOCK_BOOTTIME
    __u32 tid;              // 0 while the slot is free, or still being filled
    __u32 pid;
    __u32 parent_pid;
    __s32 kvm_id;
    __u32 is_vcpu;
    char name[16];
} Identity;

typedef struct LiveThread {
    __u64 task; // kernel addresses
    __u64 css_set;
    __u64 halted_task; // where KVM keeps the task while its vCPU is halted
    Thread thread;
    __u64 vcpu;
    __u64 kvm_poll_ns;   // KVM's own count, as last seen
    __u64 holder;        // the cgroup among whose slots this one counts
    __u64 queued_faults; // where KVM counts the vCPU's outstanding asynchronous page faults
    __u64 kvm_run;
    __u32 kvm_return;
    Identity identity;
    Sleep sleep;
    BlockTotals blocks;
} __attribute__((aligned(64))) LiveThread;

enum {
    TIDS_PER_PAGE = 1024,
    CGROUP_PATH_SIZE = 1024,
};

// A tenant's threads that are refused slots of their own share an overflow slot. That has only a
// cgroup for its identity, and totals of run time, wait and switches.
enum {
    OVERFLOW_SLOTS = 1024,
    SLOT_FIRST_THREAD = SLOT_FIRST + OVERFLOW_SLOTS,
};

static inline bool slot_is_overflow(Slot slot)
{
    return slot - SLOT_FIRST < OVERFLOW_SLOTS;
}

enum {
    HOLDING_COUNTS = 16384,
};

// How many slots each tenant holds. It adds to two of the counts, and the lesser is taken for its
// own: so no entry has to be made or freed, and hardly ever are both shared with a large holder.
typedef struct Holdings {
    __u32 total;
    __u32 counts[HOLDING_COUNTS];
} Holdings;

static inline __u32 *holdings_count(Holdings *holdings, __u64 holder, int which)
{
    return &holdings->counts[(holder * 0x9e3779b97f4a7c15 >> (32 + 16 * which)) % HOLDING_COUNTS];
}

static inline void holdings_add(Holdings *holdings, __u64 holder, int slots)
{
    __sync_fetch_and_add(&holdings->total, slots);
    __sync_fetch_and_add(holdings_count(holdings, holder, 0), slots);
    __sync_fetch_and_add(holdings_count(holdings, holder, 1), slots);
}

typedef struct TidPage {
    Slot slots[TIDS_PER_PAGE];
} TidPage;

// These change seldom, so all CPUs share them.
typedef struct Counters {
    __u64 used_slots;
    __u64 ended_slots;
    __u64 slots_refused;
    __u64 lost_samples;
    __u64 lost_events;
    __u64 lost_exits;
    __u64 made_clocks;
    __u64 lost_clocks;
    __u32 is_reader_woken; // user space has been woken for the samples, and has not yet taken them
} Counters;

// What user space has to know at once.
typedef enum {
    EVENT_MANY_SAMPLES,
    EVENT_VCPU,
    EVENT_MOVED,
    EVENT_CGROUP_MADE,
    EVENT_CGROUP_REMOVED,
} LedgerEventKind;

typedef struct LedgerEvent {
    __u32 kind;
    union {
        Slot slot;
        __u32 pid; // of a process, some or all of whose threads have changed cgroup
    };
    __u64 cgroup_id;
} LedgerEvent;

typedef struct CgroupEvent {
    LedgerEvent event;
    char path[CGROUP_PATH_SIZE];
} CgroupEvent;
