// Reads the objects of a running guest kernel. Links among them are the guest's to forge, so work
// is counted in steps, of some tens of system calls each, and the owner hands out only so many.
#pragma once

#include "host/guests/memory/kernel.h"

typedef struct {
    const GuestMemory *memory;
    const GuestKernel *kernel;
    unsigned steps_left;
} KernelReader;

// Takes a step, if there is one left.
static inline bool kernel_reader_step(KernelReader *reader)
{
    bool has_step = reader->steps_left > 0;
    reader->steps_left -= has_step;
    return has_step;
}

static inline bool kernel_read(const KernelReader *reader, uint64_t address, void *to, size_t size)
{
    return guest_memory_read_kernel(reader->memory, &reader->kernel->layout, address, to, size);
}

// These two give 0 for what cannot be read.
static inline uint64_t kernel_load(const KernelReader *reader, uint64_t address, uint64_t offset)
{
    return guest_load_field(reader->memory, &reader->kernel->layout, address, offset);
}

static inline uint64_t kernel_load_field(const KernelReader *reader, uint64_t address,
                                         GuestField field)
{
    return guest_kernel_load(reader->memory, reader->kernel, address, field);
}

static inline uint64_t kernel_field_address(const KernelReader *reader, uint64_t address,
                                            GuestField field)
{
    return address + reader->kernel->fields.offsets[field];
}
