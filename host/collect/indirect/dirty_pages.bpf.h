// Finds whose data an inode has to write back: the memory cgroup of its first dirty page. That
// holds on cgroup v1 too, and for pages that were dirtied before we began to look.
#pragma once

#include "host/collect/bpf/kernel.bpf.h"

#include <linux/stat.h>

enum {
    XA_TAG_BITS = 3,
    XA_INTERNAL = 2,
    XA_MOST_LEVELS = 6, // enough for a file of 256 TiB
    MEMCG_DATA_FLAGS = 7,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct xarray {
    void *xa_head;
};

struct xa_node {
    void *slots[64]; // and then a word with a bit for each that is dirty
};

struct address_space {
    struct xarray i_pages;
};

struct inode {
    unsigned short i_mode;
    struct address_space *i_mapping;
};

struct block_device {
    void *bd_holder;
};

struct bdev_inode {
    struct block_device bdev;
    struct inode vfs_inode;
};

struct page {
    unsigned long memcg_data;
};

struct mem_cgroup {
    struct cgroup_subsys_state css;
};

struct obj_cgroup {
    struct mem_cgroup *memcg;
};

struct mem_cgroup_per_node {
    struct obj_cgroup *objcg;
};

#pragma clang attribute pop

// The index of the lowest bit that is set. It has no branch for the verifier to follow.
static __always_inline __u64 lowest_bit(__u64 bits)
{
    __u64 below = (bits & -bits) - 1;
    below -= below >> 1 & 0x5555555555555555;
    below = (below & 0x3333333333333333) + (below >> 2 & 0x3333333333333333);
    return ((below + (below >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

static __always_inline __u64 read_word(const void *object, __u64 offset)
{
    __u64 word;
    bpf_probe_read_kernel(&word, sizeof word, object + offset);
    return word;
}

static __always_inline struct page *first_dirty_page(struct inode *inode)
{
    __u64 entry = (__u64)BPF_CORE_READ(inode, i_mapping, i_pages.xa_head);
    for (int level = 0; level < XA_MOST_LEVELS && (entry & XA_TAG_BITS) == XA_INTERNAL; level++) {
        struct xa_node *node = (void *)(entry - XA_INTERNAL);
        __u64 slots = bpf_core_field_offset(node->slots);
        __u64 dirty = read_word(node, slots + bpf_core_field_size(node->slots));
        if (!dirty)
            return NULL;
        entry = read_word(node, slots + lowest_bit(dirty) * sizeof entry);
    }
    return entry & XA_TAG_BITS ? NULL : (void *)entry;
}

// The pages of a mounted device are its file system's metadata, which all tenants dirty together.
static __always_inline bool is_held_device(struct inode *inode)
{
    struct bdev_inode *device =
        (void *)inode - bpf_core_field_offset(((struct bdev_inode *)NULL)->vfs_inode);
    return S_ISBLK(BPF_CORE_READ(inode, i_mode)) && BPF_CORE_READ(device, bdev.bd_holder);
}

// Its id, or 0.
static __always_inline __u64 dirty_pages_cgroup(struct inode *inode)
{
    struct page *page = is_held_device(inode) ? NULL : first_dirty_page(inode);
    if (!page || !bpf_core_field_exists(page->memcg_data))
        return 0;
    void *owner = (void *)(BPF_CORE_READ(page, memcg_data) & ~MEMCG_DATA_FLAGS);
    // Where each node has an object cgroup, all pages are charged through one.
    if (bpf_core_field_exists(struct mem_cgroup_per_node, objcg))
        owner = BPF_CORE_READ((struct obj_cgroup *)owner, memcg);
    return BPF_CORE_READ((struct mem_cgroup *)owner, css.cgroup, kn, id);
}
