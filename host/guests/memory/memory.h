// A guest's RAM, read through its VMM's address space. A page that is not resident is never read,
// since that would make it so. One thread at a time may read.
#pragma once

#include "host/guests/memory/stack_copy.h"

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

#define GUEST_MEMORY_ERROR (g_quark_from_static_string("virtprof-guest-memory"))

typedef struct GuestMemory GuestMemory;

// Keeps the largest of the memslots that hold ordinary memory. A device's registers have memslots
// too, and must not be read.
GuestMemory *guest_memory_new(pid_t host_pid, const GuestMemslot *memslots, size_t count,
                              GError **error);
void guest_memory_unref(GuestMemory *memory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GuestMemory, guest_memory_unref)

const GuestRam *guest_memory_ram(const GuestMemory *memory);

// The upper levels of page tables hardly change, and would take most of the reads. So they are read
// only once, until this call.
void guest_memory_forget_tables(const GuestMemory *memory);

// These fail unless they can read it all.
bool guest_memory_read(const GuestMemory *memory, uint64_t physical, void *to, size_t size);
bool guest_memory_read_kernel(const GuestMemory *memory, const GuestLayout *layout,
                              uint64_t address, void *to, size_t size);

// Calls FUNC for each page that starts with PREFIX, until it returns false. Low addresses come
// first, and only the first gigabytes of a memslot are searched: that is where a kernel starts out.
typedef bool GuestPageFunc(uint64_t physical, void *data);
void guest_memory_search(const GuestMemory *memory, const char *prefix, GuestPageFunc *func,
                         void *data);
