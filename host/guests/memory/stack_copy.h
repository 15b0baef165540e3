// Copies the stacks of a sampled guest, so that a thread can unwind them once the guest has run on.
// Like walk.h, this compiles into the BPF sampler and into user space.
#pragma once

#include "host/guests/memory/walk.h"

// Each side has its own. It reads up to a page, to where the walk's bytes that are in use end.
bool guest_read_into_walk(const struct GuestMemory *memory, __u64 physical, __u64 size,
                          GuestWalk *walk);

// It stops early at a page that is missing, or once the walk is full.
static inline __attribute__((always_inline)) void guest_copy_stack(const struct GuestMemory *memory,
                                                                   const GuestLayout *layout,
                                                                   GuestCopyKind kind, __u64 start,
                                                                   __u64 end, GuestWalk *walk)
{
    bool is_user = kind == COPY_USER_STACK;
    GuestCopy *copy = &walk->copies[kind];
    *copy = (GuestCopy){ start, 0, walk->copied };
    for (int page = 0; page < GUEST_STACK_BYTES / GUEST_PAGE_BYTES; page++) {
        __u64 address = copy->start + copy->size;
        __u64 size = GUEST_PAGE_BYTES - address % GUEST_PAGE_BYTES;
        if (size > end - address)
            size = end - address;
        if (!size || walk->copied + size > GUEST_COPY_BYTES)
            return;
        __u64 physical = guest_translate(memory, is_user ? walk->root : layout->root,
                                         layout->levels, address, is_user ? ENTRY_USER : 0);
        if (!physical || !guest_read_into_walk(memory, physical, size, walk))
            return;
        copy->size += size;
        walk->copied += size;
    }
}

// With no stack pointer, all of the stack that is in use may matter.
static inline void guest_copy_kernel_stacks(const struct GuestMemory *memory,
                                            const GuestLayout *layout, const GuestCpu *cpu,
                                            GuestWalk *walk)
{
    __u64 irq_top = cpu->irq_stack ? guest_load(memory, cpu->irq_stack) : 0;
    __u64 irq_end = (irq_top + GUEST_PAGE_BYTES - 1) / GUEST_PAGE_BYTES * GUEST_PAGE_BYTES;
    __u64 irq_start = irq_end - GUEST_STACK_BYTES;
    __u64 sp = walk->kernel.sp;
    if (!sp) {
        bool is_in_irq = cpu->irq_stack_in_use && (__u8)guest_load(memory, cpu->irq_stack_in_use);
        sp = is_in_irq ? irq_start : walk->task_stack;
    }
    if (sp - irq_start < GUEST_STACK_BYTES) {
        guest_copy_stack(memory, layout, COPY_IRQ_STACK, sp, irq_end, walk);
        sp = guest_load_field(memory, layout, irq_end - sizeof sp, 0); // where the task's was left
    }
    if (sp - walk->task_stack < GUEST_STACK_BYTES)
        guest_copy_stack(memory, layout, COPY_TASK_STACK, sp, walk->task_stack + GUEST_STACK_BYTES,
                         walk);
}

// The main thread's ends where its arguments begin.
static inline void guest_copy_user_stack(const struct GuestMemory *memory,
                                         const GuestLayout *layout, __u64 most_bytes,
                                         GuestWalk *walk)
{
    __u64 sp = walk->user.sp;
    __u64 depth = guest_load_field(memory, layout, walk->mm, layout->mm_stack_top) + sizeof sp - sp;
    guest_copy_stack(memory, layout, COPY_USER_STACK, sp,
                     sp + (depth < most_bytes ? depth : most_bytes), walk);
}

// For a walk that has succeeded. MOST_BYTES is what the user's stack may take; and without a stack
// pointer, the kernel's is copied only if that much would hold it. With 0, nothing is copied.
WALK_STEP int guest_copy_stacks(const struct GuestMemory *memory, const GuestLayout *layout,
                                const GuestCpu *cpu, __u64 most_bytes, GuestWalk *walk)
{
    if (!layout || !cpu || !walk)
        return 0; // The verifier cannot know better.
    if (walk->kernel.ip && most_bytes && (walk->kernel.sp || most_bytes >= GUEST_STACK_BYTES))
        guest_copy_kernel_stacks(memory, layout, cpu, walk);
    if (!layout->skips_user_stack && walk->depth && walk->user.sp)
        guest_copy_user_stack(memory, layout, most_bytes, walk);
    return 0;
}
