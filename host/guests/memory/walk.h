// Finds the process and the user stack of a running x86-64 Linux guest, from its memory alone.
//
// This compiles into the BPF sampler and into user space. Each side has its own struct GuestMemory
// and guest_load(). Whatever is loaded is the guest's to forge, so every loop has a fixed bound.
#pragma once

#include "host/guests/memory/layout.h"

#include <stdbool.h>

// The verifier checks a global function once, not at each call.
#ifdef __bpf__
#define WALK_STEP __attribute__((noinline))
#else
#define WALK_STEP static inline
#endif

struct GuestMemory;

// The eight bytes at a physical address; 0 if they are not RAM, or are not resident on the host.
__u64 guest_load(const struct GuestMemory *memory, __u64 physical);

// The same for an entry of a page table above the last level, which user space remembers.
__u64 guest_load_upper_entry(const struct GuestMemory *memory, __u64 physical);

// The VMM's address of SIZE bytes, or 0.
static inline __u64 guest_ram_find(const GuestRam *ram, __u64 physical, __u64 size)
{
    for (int i = 0; i < GUEST_MAX_MEMSLOTS; i++) {
        __u64 offset = physical - ram->memslots[i].physical;
        if (offset < ram->memslots[i].size && size <= ram->memslots[i].size - offset)
            return ram->memslots[i].host_address + offset;
    }
    return 0;
}

#define ENTRY_PRESENT (1ULL << 0)
#define ENTRY_USER (1ULL << 2)
#define ENTRY_HUGE (1ULL << 7)
#define ENTRY_NO_EXECUTE (1ULL << 63)
#define ENTRY_ADDRESS 0x000ffffffffff000ULL

// The physical address of ADDRESS, or 0. NEEDS has ENTRY_USER if the page must be open to user
// mode, and ENTRY_NO_EXECUTE if it must hold code.
WALK_STEP __u64 guest_translate(const struct GuestMemory *memory, __u64 table, __u32 levels,
                                __u64 address, __u64 needs)
{
    __u32 top_shift = levels == 5 ? 48 : 39;
    __s64 sign = (__s64)address >> (top_shift + 8);
    if (sign != 0 && sign != -1)
        return 0;
    for (__u32 shift = top_shift; shift >= 12; shift -= 9) {
        __u64 slot = table + (address >> shift & 511) * 8;
        __u64 entry = shift > 12 ? guest_load_upper_entry(memory, slot) : guest_load(memory, slot);
        // Page-table isolation forbids user code at the top of the kernel's copy of the tables.
        __u64 faults = (~entry & ENTRY_USER) | (shift == top_shift ? 0 : entry & ENTRY_NO_EXECUTE);
        if (!(entry & ENTRY_PRESENT) || (faults & needs))
            return 0;
        table = entry & ENTRY_ADDRESS;
        if (shift == 12 || (entry & ENTRY_HUGE)) {
            __u64 within = (1ULL << shift) - 1;
            return shift > 30 ? 0 : (table & ~within) | (address & within);
        }
    }
    return 0;
}

static inline __u64 guest_kernel_physical(const struct GuestMemory *memory,
                                          const GuestLayout *layout, __u64 address)
{
    return (__s64)address < 0 ? guest_translate(memory, layout->root, layout->levels, address, 0)
                              : 0;
}

// The field at OFFSET in the kernel's object at ADDRESS, or 0.
static inline __u64 guest_load_field(const struct GuestMemory *memory, const GuestLayout *layout,
                                     __u64 address, __u64 offset)
{
    __u64 physical = guest_kernel_physical(memory, layout, address + offset);
    return physical ? guest_load(memory, physical) : 0;
}

enum {
    FRED_PADDING = 16, // at the top of a task's stack, in kernels that are built for FRED
    PT_REGS_BYTES = 168,
    PT_REGS_BP = 32,
    PT_REGS_IP = 128,
    PT_REGS_CS = 136,
    PT_REGS_SP = 152,
    PT_REGS_SS = 160,
    USER_CS = 0x33,
    USER_SS = 0x2b,
};

// The registers that a task saved when it entered the kernel from 64-bit code; else zeros.
static inline GuestRegisters guest_user_registers(const struct GuestMemory *memory,
                                                  const GuestLayout *layout, __u64 stack)
{
    __u64 saved = guest_kernel_physical(memory, layout, stack + GUEST_STACK_BYTES - PT_REGS_BYTES);
    for (int padding = 0; saved && padding <= FRED_PADDING; padding += FRED_PADDING) {
        __u64 at = saved - padding;
        if ((__u16)guest_load(memory, at + PT_REGS_CS) == USER_CS &&
            (__u16)guest_load(memory, at + PT_REGS_SS) == USER_SS)
            return (GuestRegisters){ guest_load(memory, at + PT_REGS_IP),
                                     guest_load(memory, at + PT_REGS_BP),
                                     guest_load(memory, at + PT_REGS_SP) };
    }
    return (GuestRegisters){ 0 };
}

// Follows frame pointers. A "return address" outside user code is the guest's data, and ends the
// chain unrecorded.
static inline void guest_walk_frames(const struct GuestMemory *memory, __u64 root, __u32 levels,
                                     GuestRegisters at, GuestWalk *walk)
{
    for (int depth = 0; depth < GUEST_MAX_FRAMES; depth++) {
        if ((__s64)at.ip <= 0 ||
            !guest_translate(memory, root, levels, at.ip, ENTRY_USER | ENTRY_NO_EXECUTE))
            return;
        walk->frames[depth] = at.ip + (depth > 0);
        walk->depth = depth + 1;

        __u64 link = at.bp % 8 ? 0 : guest_translate(memory, root, levels, at.bp, ENTRY_USER);
        __u64 back = link ? guest_translate(memory, root, levels, at.bp + 8, ENTRY_USER) : 0;
        if (!back)
            return;
        __u64 caller_bp = guest_load(memory, link);
        __u64 caller_ip = guest_load(memory, back);
        if (!caller_ip)
            break;
        at = (GuestRegisters){ caller_ip - 1, caller_bp > at.bp ? caller_bp : 0 };
    }
    walk->is_cut = true;
}

static inline bool guest_walk_task(const struct GuestMemory *memory, const GuestLayout *layout,
                                   __u64 task, GuestWalk *walk)
{
    __u64 leader =
        guest_kernel_physical(memory, layout, guest_load(memory, task + layout->task_leader));
    if (!leader)
        return false;
    walk->pid = guest_load(memory, task + layout->task_tgid);
    walk->mm = guest_load(memory, task + layout->task_mm);
    walk->task_stack = guest_load(memory, task + layout->task_stack);
    walk->cgroups = layout->task_cgroups ? guest_load(memory, task + layout->task_cgroups) : 0;
    walk->name[0] = guest_load(memory, leader + layout->task_name);
    walk->name[1] = guest_load(memory, leader + layout->task_name + 8);
    return walk->pid <= GUEST_MAX_PID &&
           walk->pid == (__u32)guest_load(memory, leader + layout->task_tgid);
}

static inline void guest_walk_drop_copies(GuestWalk *walk)
{
    __builtin_memset(walk->copies, 0, sizeof walk->copies);
    walk->copied = 0;
}

// CURRENT is the physical address at which this vCPU keeps its current task. The walk fails unless
// the sampled address is code in that task, as after a reboot it no longer is.
static inline bool guest_walk(const struct GuestMemory *memory, const GuestLayout *layout,
                              __u64 current, GuestRegisters at, GuestWalk *walk)
{
    bool is_in_kernel = (__s64)at.ip < 0;
    if (is_in_kernel &&
        !guest_translate(memory, layout->root, layout->levels, at.ip, ENTRY_NO_EXECUTE))
        return false;
    walk->boot = layout->boot;
    walk->depth = walk->is_cut = 0;
    guest_walk_drop_copies(walk);
    walk->task = guest_load(memory, current);
    // A task lies in the kernel's linear map, so one translation serves for all its fields.
    __u64 task = guest_kernel_physical(memory, layout, walk->task);
    if (!task || !guest_walk_task(memory, layout, task, walk))
        return false;

    __u64 pgd = walk->mm ? guest_load_field(memory, layout, walk->mm, layout->mm_pgd) : 0;
    walk->root = guest_kernel_physical(memory, layout, pgd);
    walk->kernel = is_in_kernel ? at : (GuestRegisters){ 0 };
    walk->user = is_in_kernel ? guest_user_registers(memory, layout, walk->task_stack) : at;
    if (walk->root)
        guest_walk_frames(memory, walk->root, layout->levels, walk->user, walk);
    return is_in_kernel || walk->depth;
}
