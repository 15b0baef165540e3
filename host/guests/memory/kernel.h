// One boot of a Linux kernel, found in a guest's RAM. It does not change once it has been read.
#pragma once

#include "host/guests/memory/fields.h"
#include "host/guests/memory/symbol_table.h"

typedef struct {
    uint32_t apic_id; // which is also KVM's id of the vCPU
    uint64_t current; // the physical address of its pointer to the current task
} GuestCpu;

typedef struct {
    Vmcoreinfo info;
    GuestLayout layout;
    GuestFields fields;
    GArray *cpus;     // of GuestCpu
    uint64_t jiffies; // a physical address
    uint64_t modules; // the rest are the kernel's
    uint64_t init_pid_ns;
    uint64_t ioport_resource;
    uint64_t iomem_resource;
} GuestKernel;

GuestKernel *guest_kernel_ref(GuestKernel *kernel);
void guest_kernel_unref(GuestKernel *kernel);

// A kernel that holds together. RAM keeps those of earlier boots too, so it is the running one only
// if its clock goes on.
typedef struct {
    GuestKernel *kernel;
    uint64_t jiffies; // when it was found
} GuestCandidate;

// Returns candidates, at least one, and stops early at one that is seen to run. The error says why
// there is none.
GArray *guest_kernel_search(const GuestMemory *memory, GError **error);

// Whether the kernel's clock has gone on from JIFFIES, by a step that a clock could have made.
bool guest_kernel_has_ticked(const GuestMemory *memory, const GuestKernel *kernel,
                             uint64_t jiffies);

// The pointer or number in a field of the kernel's object at ADDRESS; 0 if it cannot be read.
uint64_t guest_kernel_load(const GuestMemory *memory, const GuestKernel *kernel, uint64_t address,
                           GuestField field);

// What its /proc/kallsyms would show, or NULL. It takes megabytes, and so is not kept.
GBytes *guest_kernel_read_kallsyms(const GuestMemory *memory, const GuestKernel *kernel);

// Appends the part of that text which lists the loaded modules.
void guest_kernel_print_modules(const GuestMemory *memory, const GuestKernel *kernel,
                                GString *text);

// A number that changes when a module is loaded, whose code may lie where another's did.
uint64_t guest_kernel_mark_modules(const GuestMemory *memory, const GuestKernel *kernel);

// What its /proc/ioports and /proc/iomem would show, as an array of GuestResource.
GArray *guest_kernel_read_resources(const GuestMemory *memory, const GuestKernel *kernel);
