// What the walks of all interpreters share: reading the sampled process, and writing the items of
// interpreted_stack.h.
//
// A walk compiles into BPF and into its fuzzer, and each has its own walk_read(). Whatever is read
// is the process's to forge, so every loop has a fixed bound.
#pragma once

#include "host/collect/interpreters/call.h"

#include <stdbool.h>

// The verifier checks a global function once, not at each call. It wants its pointers tested.
#ifdef __bpf__
#define WALK_FUNCTION __attribute__((noinline))
#else
#define WALK_FUNCTION static inline
#endif

enum {
    MAX_ITEM_BYTES = 1024,
    MAX_ITEMS_BYTES = 16384,
};

typedef struct {
    WalkerRecord record;
    __u8 items[MAX_ITEMS_BYTES + sizeof(Item) + MAX_ITEM_BYTES]; // the excess is for the verifier
    __u32 depth;
    bool is_cut; // a frame was left out
} Walk;

// False, with zeros, if the bytes are not mapped or not resident.
static bool walk_read(void *to, __u32 size, __u64 address);

static inline __u64 walk_load(__u64 address)
{
    __u64 word;
    walk_read(&word, sizeof word, address);
    return word;
}

// Adds an item with no elements, and gives the place for them; NULL if there is no room.
static inline Item *walk_begin_item(Walk *walk, ItemKind kind, __u8 width)
{
    __u64 at = walk->record.size;
    if (at > MAX_ITEMS_BYTES)
        return 0;
    Item *item = (Item *)&walk->items[at];
    *item = (Item){ kind, width };
    walk->record.size += sizeof *item;
    return item;
}

// The name has LENGTH code points of WIDTH bytes at ADDRESS. Of a long one, a file keeps its end.
static inline void walk_add_name(Walk *walk, ItemKind kind, __u8 width, __u64 length, __u64 address)
{
    __u8 kept = length < MAX_ITEM_LENGTH ? length : MAX_ITEM_LENGTH;
    if (kind == ITEM_FILE)
        address += (length - kept) * width;
    __u64 bytes = (__u64)kept * width;
    __asm__ volatile("" : "+r"(bytes)); // or the test, which is for the verifier, would go
    Item *item = walk_begin_item(walk, kind, width);
    if (item && bytes < MAX_ITEM_BYTES && walk_read(item->elements, bytes, address)) {
        item->length = kept;
        walk->record.size += bytes;
    }
}

// Whether there is room for a frame with its file and its place. Once there is not, it stays so.
static inline bool walk_begin_frame(Walk *walk)
{
    if (walk->depth++ >= MAX_INTERPRETED_FRAMES ||
        walk->record.size > MAX_ITEMS_BYTES - 3 * MAX_ITEM_BYTES)
        walk->is_cut = true;
    return !walk->is_cut;
}

// The frames since the last call run in the native frame that holds ADDRESS. Returns whether the
// walk may go on.
static inline bool walk_add_native(Walk *walk, __u64 address)
{
    Item *item = walk_begin_item(walk, walk->is_cut ? ITEM_CUT : ITEM_NATIVE, sizeof address);
    if (!item)
        return false;
    item->length = 1;
    __builtin_memcpy(item->elements, &address, sizeof address);
    walk->record.size += sizeof address;
    return !walk->is_cut;
}
