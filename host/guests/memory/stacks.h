// Works out a guest's samples from what the sampler took of them: the frames in the kernel and
// above it, the files behind those, and the container.
#pragma once

#include "host/guests/memory/user_stack.h"

typedef struct {
    uint64_t address; // within its instruction; 0 stands for frames that are missing
    bool is_kernel;
    GuestPlace place;
} GuestFrame;

typedef struct {
    GArray *frames; // of GuestFrame, innermost first
    pid_t pid;
    char *container_id; // a GRefString, or NULL
} GuestStack;

// Only what the walk tells by itself.
GuestStack guest_stack_of_walk(const GuestWalk *walk);
void guest_stack_clear(GuestStack *stack);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GuestStack, guest_stack_clear)

typedef struct {
    GuestWalk *walk;
    GuestStack stack;
} GuestSample;

// What has been read of one boot of a guest. Only one thread at a time may use it.
typedef struct GuestStacks GuestStacks;

// KERNEL must outlive it.
GuestStacks *guest_stacks_new(const GuestKernel *kernel);
void guest_stacks_free(GuestStacks *stacks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestStacks, guest_stacks_free)

// Forgets what may change, and allows as much reading again. Call it first, and once a second.
void guest_stacks_renew(GuestStacks *stacks);

// For when the guest has loaded a module.
void guest_stacks_forget_kernel_code(GuestStacks *stacks);

// Why no more of its files' unwind tables are read for now, or NULL. The caller frees it.
GError *guest_stacks_take_fault(GuestStacks *stacks);

// Sets the stack of each sample that is of this boot, until they have too many frames. With no
// UNWINDER, user frames are those that frame pointers gave. It returns false if the kernel's tables
// are of an unknown format.
bool guest_stacks_find(GuestStacks *stacks, const GuestMemory *memory, UserUnwinder *unwinder,
                       GuestSample *const *samples, size_t count);
