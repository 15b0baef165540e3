// What the walk of a guest is given, and what it finds. BPF programs share these types.
#pragma once

#include <linux/types.h>

enum {
    GUEST_PAGE_BYTES = 4096,
    GUEST_MAX_MEMSLOTS = 16,
    GUEST_MAX_FRAMES = 64,
    GUEST_MAX_PID = 1 << 22,
    GUEST_STACK_BYTES = 16384,   // of a task in the kernel, and of a CPU for its interrupts
    GUEST_COPY_BYTES = 24 << 10, // of all of a sample's stacks; BPF has 32 KiB to put a sample in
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
    __u32 skips_user_stack; // where only frame pointers are wanted
    __u32 task_tgid;        // the offsets of fields
    __u32 task_leader;
    __u32 task_name;
    __u32 task_mm;
    __u32 task_stack;
    __u32 task_cgroups; // 0 if it is not known
    __u32 mm_pgd;
    __u32 mm_stack_top;
} GuestLayout;

// The physical addresses of one CPU's variables. Those about its stack for interrupts may be 0.
typedef struct GuestCpu {
    __u64 apic_id; // no address, but KVM's id of the vCPU
    __u64 current;
    __u64 irq_stack;
    __u64 irq_stack_in_use;
} GuestCpu;

typedef struct GuestRegisters {
    __u64 ip;
    __u64 bp;
    __u64 sp; // 0 where the CPU keeps it to itself, as Intel's do
} GuestRegisters;

typedef enum {
    COPY_IRQ_STACK,
    COPY_TASK_STACK,
    COPY_USER_STACK,
    COPY_KINDS,
} GuestCopyKind;

// The part of one stack that has been copied.
typedef struct GuestCopy {
    __u64 start;
    __u32 size;
    __u32 offset; // in the walk's bytes
} GuestCopy;

// It is passed on without the bytes that it does not use: see guest_walk_size().
typedef struct GuestWalk {
    __u64 boot;
    __u64 task; // these four are addresses in the guest's kernel
    __u64 task_stack;
    __u64 mm;
    __u64 cgroups;
    __u64 root; // the physical address of the task's top page table
    __u64 name[2];
    __u32 pid;
    __u16 depth;
    __u16 is_cut; // the chain goes on, but is too deep or leaves the RAM that we may read
    __u64 frames[GUEST_MAX_FRAMES]; // by frame pointers: the user's instruction, then returns
    GuestRegisters kernel;          // zeros if user code was sampled
    GuestRegisters user;
    GuestCopy copies[COPY_KINDS];
    __u64 copied;
    __u8 bytes[GUEST_COPY_BYTES + GUEST_PAGE_BYTES]; // the last page is for the verifier
} GuestWalk;

static inline __u64 guest_walk_size(const GuestWalk *walk)
{
    return __builtin_offsetof(GuestWalk, bytes) + walk->copied;
}
