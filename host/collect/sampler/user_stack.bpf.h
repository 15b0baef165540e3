// Where the current task's user stack lies. SAVED is the task's pt_regs, in the kernel's memory.
#pragma once

#include "host/collect/bpf/kernel.bpf.h"
#include "host/collect/sampler/record.h"

#include <asm/ptrace.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct mm_struct___stack {
    unsigned long start_code;
    unsigned long start_stack;
};

struct thread_struct___stack {
    unsigned long fsbase;
};

struct task_struct___stack {
    struct mm_struct___stack *mm;
    struct thread_struct___stack thread;
};

#pragma clang attribute pop

static __always_inline __u64 user_register(const unsigned long *saved)
{
    __u64 value;
    bpf_probe_read_kernel(&value, sizeof value, saved);
    return value;
}

// During an exec the registers are still the old program's, and the kernel's own threads have none.
static __always_inline bool user_stack_exists(struct task_struct___stack *task,
                                              const struct pt_regs *saved)
{
    struct mm_struct___stack *mm = BPF_CORE_READ(task, mm);
    return mm && BPF_CORE_READ(mm, start_code) && user_register(&saved->rip);
}

// How far the stack's top lies above the stack pointer, or 0 if that is unknown or too far. C
// libraries put a thread's control block just above its stack. Go keeps its goroutine in R14, and
// that begins with the bounds of its stack.
static __always_inline __u64 user_stack_depth(struct task_struct___stack *task,
                                              const struct pt_regs *saved)
{
    __u64 sp = user_register(&saved->rsp);
    __u64 depth = BPF_CORE_READ(task, mm, start_stack) - sp;
    if (depth < MAX_STACK_BYTES)
        return depth + sizeof(__u64);
    depth = BPF_CORE_READ(task, thread.fsbase) - sp;
    if (depth <= MAX_STACK_BYTES)
        return depth;
    __u64 bounds[2];
    bpf_probe_read_user(bounds, sizeof bounds, (void *)user_register(&saved->r14));
    __u64 size = bounds[1] - bounds[0];
    bool is_goroutine = sp - bounds[0] < size && size <= MAX_STACK_BYTES && !(size & (size - 1));
    return is_goroutine ? bounds[1] - sp : 0;
}
