// What the ledger's BPF program and its loader share, beyond the state machine's own types.
#pragma once

#include "host/collect/ledger/state.h"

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
    __u64 vcpu;
    Thread thread;
    __u64 kvm_poll_ns; // KVM's own count, as last seen
    Identity identity;
} __attribute__((aligned(64))) LiveThread;

enum {
    TIDS_PER_PAGE = 1024,
    CGROUP_PATH_SIZE = 1024,
};

typedef struct TidPage {
    Slot slots[TIDS_PER_PAGE];
} TidPage;

// These change seldom, so all CPUs share them.
typedef struct Counters {
    __u64 used_slots;
    __u64 slots_refused;
    __u64 lost_notes;
    __u64 lost_news;
    __u64 lost_exits;
    __u32 has_rung; // user space has been woken for the notes, and has not yet taken them
} Counters;

// What user space has to hear at once.
typedef enum {
    NEWS_MANY_NOTES,
    NEWS_VCPU,
    NEWS_CGROUP_MADE,
    NEWS_CGROUP_REMOVED,
} NewsKind;

typedef struct News {
    __u32 kind;
    Slot slot;
    __u64 cgroup_id;
} News;

typedef struct CgroupNews {
    News news;
    char path[CGROUP_PATH_SIZE];
} CgroupNews;
