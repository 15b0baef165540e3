#include "host/guests/memory/page_cache.h"

// An entry of an xarray has its kind in its two lowest bits. An inner one is a node, or if it is
// small, the number of the slot that holds the entry of a large page. A node starts with how far
// an index is shifted to choose among its slots.
enum {
    ENTRY_KIND = 3,
    ENTRY_INNER = 2,
    SLOTS = 64,
    MAX_HEIGHT = 8,
};

enum {
    PAGE_STRUCT_BYTES = 64,
    PAGE_LOCKED = 1, // among the flags that start it; so it is while it is read from the disk
    MAX_LARGE_PAGES = 512,
};

static uint64_t find_cache(const KernelReader *reader, uint64_t inode)
{
    const GuestKernel *kernel = reader->kernel;
    return kernel->fields.has_page_cache && kernel->page_structs
               ? kernel_load_field(reader, inode, FIELD_INODE_CACHE)
               : 0;
}

uint64_t guest_page_cache_count(const KernelReader *reader, uint64_t inode)
{
    return kernel_load_field(reader, find_cache(reader, inode), FIELD_CACHE_PAGES);
}

static uint64_t find_page(const KernelReader *reader, uint64_t cache, uint64_t index)
{
    uint64_t tree = kernel_field_address(reader, cache, FIELD_CACHE_TREE);
    uint64_t entry = kernel_load_field(reader, tree, FIELD_XARRAY_HEAD);
    for (int height = 0; (entry & ENTRY_KIND) == ENTRY_INNER && height < MAX_HEIGHT; height++) {
        uint64_t node = entry - ENTRY_INNER;
        uint64_t slots = kernel_field_address(reader, node, FIELD_XARRAY_SLOTS);
        unsigned shift = kernel_load(reader, node, 0) % 64;
        entry = kernel_load(reader, slots, (index >> shift) % SLOTS * sizeof entry);
        if ((entry & ENTRY_KIND) == ENTRY_INNER && entry >> 2 < SLOTS)
            entry = kernel_load(reader, slots, (entry >> 2) * sizeof entry);
    }
    return entry & ENTRY_KIND ? 0 : entry;
}

// The guest runs on while we read, so whose page it is is checked afterwards.
bool guest_page_cache_read(KernelReader *reader, uint64_t inode, uint64_t index, void *to)
{
    if (!kernel_reader_step(reader))
        return false;
    uint64_t cache = find_cache(reader, inode), page = find_page(reader, cache, index);
    uint64_t within = index - kernel_load_field(reader, page, FIELD_PAGE_INDEX);
    uint64_t number = (page - reader->kernel->page_structs) / PAGE_STRUCT_BYTES + within;
    return page && within < MAX_LARGE_PAGES && !(kernel_load(reader, page, 0) & PAGE_LOCKED) &&
           guest_memory_read(reader->memory, number * GUEST_PAGE_BYTES, to, GUEST_PAGE_BYTES) &&
           kernel_load_field(reader, page, FIELD_PAGE_CACHE) == cache;
}
