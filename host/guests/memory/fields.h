// Where a guest's kernel keeps the fields that we read, according to its own BTF.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    FIELD_TASK_TGID,
    FIELD_TASK_LEADER,
    FIELD_TASK_NAME,
    FIELD_TASK_MM,
    FIELD_TASK_STACK,
    FIELD_MM_PGD,
    FIELD_MM_STACK_TOP,

    FIELD_MM_TREE, // mappings are in a maple tree from Linux 6.1,
    FIELD_TREE_ROOT,

    FIELD_MM_RED_BLACK, // and before that in a red-black tree
    FIELD_VMA_RED_BLACK,

    FIELD_VMA_START, // from here, what else finding files takes
    FIELD_VMA_END,
    FIELD_VMA_MM,
    FIELD_VMA_FLAGS,
    FIELD_VMA_PRIVATE,
    FIELD_VMA_PAGE_OFFSET,
    FIELD_VMA_FILE,
    FIELD_FILE_PATH,
    FIELD_DENTRY_PARENT,
    FIELD_DENTRY_NAME,
    FIELD_DENTRY_HASH,
    FIELD_MOUNT_PARENT,
    FIELD_MOUNT_POINT,
    FIELD_MOUNT_VFS,
    FIELD_NAMESPACE_INIT,
    FIELD_TASK_FS,
    FIELD_FS_ROOT,

    FIELD_FILE_INODE, // from here, what a file's stamp takes
    FIELD_INODE_SIZE,
    FIELD_INODE_MTIME,

    FIELD_INODE_CACHE, // from here, what reading a file's cached pages takes
    FIELD_CACHE_TREE,
    FIELD_CACHE_PAGES,
    FIELD_XARRAY_HEAD,
    FIELD_XARRAY_SLOTS,
    FIELD_PAGE_CACHE,
    FIELD_PAGE_INDEX,

    FIELD_BACKING_PATH, // from Linux 6.7, the path by which a file of overlayfs was opened

    FIELD_TASK_CGROUPS, // from here, what finding containers takes
    FIELD_CGROUPS_UNIFIED,
    FIELD_CGROUPS_STATES,
    FIELD_STATE_CGROUP,
    FIELD_CGROUP_NODE,
    FIELD_NODE_PARENT,
    FIELD_NODE_NAME,

    FIELD_HOT_IRQ_STACK, // Linux 6.2 to 6.14 keep these variables of a CPU in one struct
    FIELD_HOT_IRQ_STACK_IN_USE,

    FIELD_MODULE_TEXT, // from here, what unwinding through modules takes
    FIELD_TEXT_SIZE,
    FIELD_MODULE_ARCH,
    FIELD_ORC_COUNT,
    FIELD_ORC_ADDRESSES,
    FIELD_ORC_ENTRIES,

    FIELD_MODULE_LIST, // from here, what naming modules takes
    FIELD_MODULE_NAME,
    FIELD_MODULE_SYMBOLS,
    FIELD_SYMBOLS_TABLE,
    FIELD_SYMBOLS_COUNT,
    FIELD_SYMBOLS_NAMES,

    FIELD_BPF_LIST, // from here, what naming BPF programs takes
    FIELD_BPF_START,
    FIELD_BPF_NAME,

    FIELD_RESOURCE_START, // from here, what naming devices takes
    FIELD_RESOURCE_END,
    FIELD_RESOURCE_NAME,
    FIELD_RESOURCE_SIBLING,
    FIELD_RESOURCE_CHILD,
    FIELD_COUNT,
} GuestField;

typedef struct {
    uint32_t offsets[FIELD_COUNT]; // in bytes
    bool has_maple_tree;
    bool has_files;
    bool has_stamps;
    bool has_page_cache;
    bool has_backing_files;
    bool has_cgroups;
    bool has_hot_variables;
    bool has_module_orc;
    bool has_modules;
    bool has_bpf_names;
    bool has_resources;
} GuestFields;

// Fails unless the BTF has at least the fields of tasks.
bool guest_fields_parse(const void *btf_bytes, size_t size, GuestFields *fields);

// The names of a field's struct and member, in the latest kernels.
const char *guest_field_struct(GuestField field);
const char *guest_field_member(GuestField field);
