// Unwinds the copy of a guest's kernel stack.
#pragma once

#include "host/guests/memory/kernel_reader.h"

enum {
    MAX_KERNEL_FRAMES = 127
};

// Innermost first. Each is an address within its instruction, or 0 where frames are missing.
typedef struct {
    uint64_t frames[MAX_KERNEL_FRAMES + 1];
    unsigned depth;
} KernelStack;

// It is good for one boot, until a module is loaded, and belongs to one thread.
typedef struct KernelUnwinder KernelUnwinder;

// NULL if the kernel's tables are of an unknown format.
KernelUnwinder *kernel_unwinder_new(KernelReader *reader);
void kernel_unwinder_free(KernelUnwinder *unwinder);

void kernel_unwinder_run(KernelUnwinder *unwinder, KernelReader *reader, const GuestWalk *walk,
                         KernelStack *stack);
