// One boot of a Linux kernel, found in a guest's RAM. It does not change once it has been read.
#pragma once

#include "host/guests/memory/fields.h"
#include "host/guests/memory/symbol_table.h"

typedef struct {
    uint64_t start;
    uint64_t end;
} GuestRange;

static inline bool guest_range_holds(GuestRange range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

// ORC is what the kernel unwinds itself by: for each of some rising addresses, an entry.
typedef struct {
    uint64_t addresses;
    uint64_t entries;
    uint32_t count; // 0 in a kernel that is built with frame pointers instead
} OrcTable;

typedef struct {
    Vmcoreinfo info;
    GuestLayout layout;
    GuestFields fields;
    GArray *cpus;     // of GuestCpu
    uint64_t jiffies; // a physical address
    uint64_t modules; // the rest are the kernel's
    uint64_t bpf_kallsyms;
    uint64_t init_pid_ns;
    uint64_t ioport_resource;
    uint64_t iomem_resource;
    uint64_t page_structs; // the array of struct page; 0 if it is not known
    uint64_t any_function; // where one starts
    GuestRange text;
    GuestRange init_text;
    OrcTable orc;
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

// Reads a string, or as much of it as fits.
bool guest_kernel_read_string(const GuestMemory *memory, const GuestKernel *kernel,
                              uint64_t address, char *to, size_t size);

// What its /proc/kallsyms would show, or NULL. It takes megabytes, and so is not kept.
GBytes *guest_kernel_read_kallsyms(const GuestMemory *memory, const GuestKernel *kernel);

// The addresses of its struct modules, as an array of uint64_t.
GArray *guest_kernel_list_modules(const GuestMemory *memory, const GuestKernel *kernel);

// Appends the part of its kallsyms which lists the loaded modules and BPF programs.
void guest_kernel_print_modules(const GuestMemory *memory, const GuestKernel *kernel,
                                GString *text);

// A number that changes when one of those is loaded, whose code may lie where another's did.
uint64_t guest_kernel_mark_modules(const GuestMemory *memory, const GuestKernel *kernel);

// What its /proc/ioports and /proc/iomem would show, as an array of GuestResource.
GArray *guest_kernel_read_resources(const GuestMemory *memory, const GuestKernel *kernel);
