// The block requests in flight, by the address of the bio that started each.
//
// Most have the slot of an array that their address picks, which takes no lock. Those that find it
// taken go to a hash map. That is no LRU map, since one of those evicts live entries, without a
// word, once enough CPUs have used it.
#pragma once

#include "host/collect/bpf/maps.bpf.h"
#include "host/collect/disks/shared.h"

enum {
    SLOT_BITS = 13
};

__u64 lost_requests;
__s64 spilled_requests; // at least as many as the hash map has, which is seldom any

DEFINE_MAP(disk_slots, ARRAY, __u32, DiskRequest, 1 << SLOT_BITS);
DEFINE_MAP(disk_requests, HASH, __u64, DiskRequest, 1);

static __always_inline DiskRequest *slot_of(__u64 bio)
{
    // The verifier allows no arithmetic on a pointer, but a copy of its low half is a number.
    __u32 low;
    __asm__("%0 = %1" : "=w"(low) : "w"((__u32)bio));
    __u32 index = low * 0x9e3779b1 >> (32 - SLOT_BITS);
    return bpf_map_lookup_elem(&disk_slots, &index);
}

static __always_inline DiskRequest *in_flight_find(__u64 bio)
{
    DiskRequest *slot = slot_of(bio);
    if (slot && bio && slot->bio == bio)
        return slot;
    return unlikely(spilled_requests) ? bpf_map_lookup_elem(&disk_requests, &bio) : NULL;
}

// A request is lost if there is no room for it, or if its bio is reused before its end was seen.
static __always_inline void in_flight_add(const DiskRequest *request)
{
    __u64 bio = request->bio;
    DiskRequest *entry = in_flight_find(bio);
    if (unlikely(entry)) {
        __sync_fetch_and_add(&lost_requests, 1);
    } else {
        entry = slot_of(bio);
        if (entry && __sync_val_compare_and_swap(&entry->bio, 0, bio) != 0)
            entry = NULL;
    }
    if (likely(entry))
        *entry = *request;
    else if (bpf_map_update_elem(&disk_requests, &bio, request, BPF_NOEXIST) == 0)
        __sync_fetch_and_add(&spilled_requests, 1);
    else
        __sync_fetch_and_add(&lost_requests, 1);
}

static __always_inline void in_flight_remove(const DiskRequest *request)
{
    __u64 bio = request->bio;
    DiskRequest *slot = slot_of(bio);
    if (likely(slot && slot->bio == bio))
        slot->bio = 0;
    else if (bpf_map_delete_elem(&disk_requests, &bio) == 0)
        __sync_fetch_and_add(&spilled_requests, -1);
}
