// What the sampler takes of a guest whose memory it may read.
#pragma once

#include "host/collect/guest_memory/view.h"
#include "host/collect/sampler/vcpu_x86.bpf.h"
#include "host/guests/memory/stack_copy.h"

DEFINE_MAP(guest_views, HASH, ViewKey, GuestView, 1);

struct GuestMemory {
    GuestRam ram;
};

// The vCPU's thread runs in the VMM's address space, and these reads never fault a page in.
__noinline __u64 guest_load(const struct GuestMemory *memory, __u64 physical)
{
    __u64 word = 0;
    __u64 address = memory ? guest_ram_find(&memory->ram, physical, sizeof word) : 0;
    if (address)
        bpf_probe_read_user(&word, sizeof word, (void *)address);
    return word;
}

__always_inline __u64 guest_load_upper_entry(const struct GuestMemory *memory, __u64 physical)
{
    return guest_load(memory, physical);
}

__noinline bool guest_read_into_walk(const struct GuestMemory *memory, __u64 physical, __u64 size,
                                     GuestWalk *walk)
{
    if (!memory || !walk)
        return false;
    __u64 address = guest_ram_find(&memory->ram, physical, size), offset = walk->copied;
    barrier_var(size); // or the verifier may not see that these are the values which are checked
    barrier_var(offset);
    return address && size <= GUEST_PAGE_BYTES && offset <= GUEST_COPY_BYTES &&
           bpf_probe_read_user(walk->bytes + offset, size, (void *)address) == 0;
}

// Returns the size of the walk, or 0 if there is none.
static __always_inline __u64 walk_guest(struct kvm_vcpu *vcpu, __u32 host_pid, GuestRegisters at,
                                        __u64 most_bytes, GuestWalk *walk)
{
    ViewKey key = { host_pid, BPF_CORE_READ(vcpu, vcpu_id) };
    const GuestView *view = bpf_map_lookup_elem(&guest_views, &key);
    __u64 generation =
        BPF_CORE_READ((struct kvm_vcpu___sampler *)vcpu, kvm, memslots[0], generation);
    if (!view || view->generation != generation)
        return 0;
    const struct GuestMemory *memory = (const void *)&view->ram;
    if (!guest_walk(memory, &view->layout, view->cpu.current, at, walk))
        return 0;
    guest_copy_stacks(memory, &view->layout, &view->cpu, most_bytes, walk);
    return guest_walk_size(walk);
}
