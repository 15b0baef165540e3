// What the walk of a guest is given, and what it finds. BPF programs share these types.
#pragma once

#include <linux/types.h>

enum {
    GUEST_PAGE_BYTES = 4096,
    GUEST_MAX_MEMSLOTS = 16,
    GUEST_MAX_FRAMES = 64,
    GUEST_MAX_PID = 1 << 22,
};

// A piece of the guest's RAM, and where the VMM has it.
typedef struct GuestMemslot {
    __u64 physical;
    __u64 size;
    __u64 host_address;
} GuestMemslot;

typedef struct GuestRam {
    GuestMemslot memslots[GUEST_MAX_MEMSLOTS]; // those not in use have no size
} GuestRam;

// What the walk must know of one boot of a guest's kernel.
typedef struct GuestLayout {
    __u64 boot; // differs from one boot to the next, wherever the layout does
    __u64 root; // the physical address of the kernel's top page table
    __u32 levels;
    __u32 task_tgid; // the offsets of fields
    __u32 task_leader;
    __u32 task_name;
    __u32 task_mm;
    __u32 task_stack;
    __u32 mm_pgd;
} GuestLayout;

typedef struct GuestRegisters {
    __u64 ip;
    __u64 bp;
} GuestRegisters;

typedef struct GuestWalk {
    __u64 boot;
    __u64 task; // in the guest's kernel
    __u64 mm;
    __u64 name[2];
    __u32 pid;
    __u16 depth;
    __u16 is_cut; // the chain goes on, but is too deep or leaves the RAM that we may read
    __u64 frames[GUEST_MAX_FRAMES]; // innermost first; a return address is given less one
} GuestWalk;
