#include "host/guests/memory/fields.h"

#include <bpf/btf.h>
#include <string.h>

enum {
    MAX_OFFSET = 1 << 20,
    // Anonymous structs can be made to nest for ever, and to fan out at each level.
    MAX_NESTING = 8,
    MAX_MEMBERS_VISITED = 1 << 16,
    MAX_SPELLINGS = 3,
    NOT_FOUND = -1,
};

static const struct {
    const char *owner;
    const char *members[MAX_SPELLINGS]; // the latest first
    const char *old_owner;
} names[FIELD_COUNT] = {
    [FIELD_TASK_TGID] = { "task_struct", { "tgid" } },
    [FIELD_TASK_LEADER] = { "task_struct", { "group_leader" } },
    [FIELD_TASK_NAME] = { "task_struct", { "comm" } },
    [FIELD_TASK_MM] = { "task_struct", { "mm" } },
    [FIELD_TASK_STACK] = { "task_struct", { "stack" } },
    [FIELD_MM_PGD] = { "mm_struct", { "pgd" } },
    [FIELD_MM_STACK_TOP] = { "mm_struct", { "start_stack" } },
    [FIELD_MM_TREE] = { "mm_struct", { "mm_mt" } },
    [FIELD_TREE_ROOT] = { "maple_tree", { "ma_root" } },
    [FIELD_MM_RED_BLACK] = { "mm_struct", { "mm_rb" } },
    [FIELD_VMA_RED_BLACK] = { "vm_area_struct", { "vm_rb" } },
    [FIELD_VMA_START] = { "vm_area_struct", { "vm_start" } },
    [FIELD_VMA_END] = { "vm_area_struct", { "vm_end" } },
    [FIELD_VMA_MM] = { "vm_area_struct", { "vm_mm" } },
    [FIELD_VMA_FLAGS] = { "vm_area_struct", { "vm_flags" } },
    [FIELD_VMA_PRIVATE] = { "vm_area_struct", { "vm_private_data" } },
    [FIELD_VMA_PAGE_OFFSET] = { "vm_area_struct", { "vm_pgoff" } },
    [FIELD_VMA_FILE] = { "vm_area_struct", { "vm_file" } },
    [FIELD_FILE_PATH] = { "file", { "f_path" } },
    [FIELD_DENTRY_PARENT] = { "dentry", { "d_parent" } },
    [FIELD_DENTRY_NAME] = { "dentry", { "d_name" } },
    [FIELD_DENTRY_HASH] = { "dentry", { "d_hash" } },
    [FIELD_MOUNT_PARENT] = { "mount", { "mnt_parent" } },
    [FIELD_MOUNT_POINT] = { "mount", { "mnt_mountpoint" } },
    [FIELD_MOUNT_VFS] = { "mount", { "mnt" } },
    [FIELD_NAMESPACE_INIT] = { "pid_namespace", { "child_reaper" } },
    [FIELD_TASK_FS] = { "task_struct", { "fs" } },
    [FIELD_FS_ROOT] = { "fs_struct", { "root" } },
    [FIELD_FILE_INODE] = { "file", { "f_inode" } },
    [FIELD_INODE_SIZE] = { "inode", { "i_size" } },
    // The older two are a timespec64, which starts with its seconds.
    [FIELD_INODE_MTIME] = { "inode", { "i_mtime_sec", "__i_mtime", "i_mtime" } },
    [FIELD_INODE_CACHE] = { "inode", { "i_mapping" } },
    [FIELD_CACHE_TREE] = { "address_space", { "i_pages" } },
    [FIELD_CACHE_PAGES] = { "address_space", { "nrpages" } },
    [FIELD_XARRAY_HEAD] = { "xarray", { "xa_head" } },
    [FIELD_XARRAY_SLOTS] = { "xa_node", { "slots" } },
    [FIELD_PAGE_CACHE] = { "page", { "mapping" } },
    [FIELD_PAGE_INDEX] = { "page", { "__folio_index", "index" } },
    [FIELD_BACKING_PATH] = { "backing_file", { "user_path" } },
    [FIELD_TASK_CGROUPS] = { "task_struct", { "cgroups" } },
    [FIELD_CGROUPS_UNIFIED] = { "css_set", { "dfl_cgrp" } },
    [FIELD_CGROUPS_STATES] = { "css_set", { "subsys" } },
    [FIELD_STATE_CGROUP] = { "cgroup_subsys_state", { "cgroup" } },
    [FIELD_CGROUP_NODE] = { "cgroup", { "kn" } },
    [FIELD_NODE_PARENT] = { "kernfs_node", { "__parent", "parent" } },
    [FIELD_NODE_NAME] = { "kernfs_node", { "name" } },
    [FIELD_HOT_IRQ_STACK] = { "pcpu_hot", { "hardirq_stack_ptr" } },
    [FIELD_HOT_IRQ_STACK_IN_USE] = { "pcpu_hot", { "hardirq_stack_inuse" } },
    // Both start with the address of the module's text.
    [FIELD_MODULE_TEXT] = { "module", { "mem", "core_layout" } },
    [FIELD_TEXT_SIZE] = { "module_memory", { "size" }, "module_layout" },
    [FIELD_MODULE_ARCH] = { "module", { "arch" } },
    [FIELD_ORC_COUNT] = { "mod_arch_specific", { "num_orcs" } },
    [FIELD_ORC_ADDRESSES] = { "mod_arch_specific", { "orc_unwind_ip" } },
    [FIELD_ORC_ENTRIES] = { "mod_arch_specific", { "orc_unwind" } },
    [FIELD_MODULE_LIST] = { "module", { "list" } },
    [FIELD_MODULE_NAME] = { "module", { "name" } },
    [FIELD_MODULE_SYMBOLS] = { "module", { "kallsyms" } },
    [FIELD_SYMBOLS_TABLE] = { "mod_kallsyms", { "symtab" } },
    [FIELD_SYMBOLS_COUNT] = { "mod_kallsyms", { "num_symtab" } },
    [FIELD_SYMBOLS_NAMES] = { "mod_kallsyms", { "strtab" } },
    [FIELD_BPF_LIST] = { "bpf_ksym", { "lnode" } },
    [FIELD_BPF_START] = { "bpf_ksym", { "start" } },
    [FIELD_BPF_NAME] = { "bpf_ksym", { "name" } },
    [FIELD_RESOURCE_START] = { "resource", { "start" } },
    [FIELD_RESOURCE_END] = { "resource", { "end" } },
    [FIELD_RESOURCE_NAME] = { "resource", { "name" } },
    [FIELD_RESOURCE_SIBLING] = { "resource", { "sibling" } },
    [FIELD_RESOURCE_CHILD] = { "resource", { "child" } },
};

const char *guest_field_struct(GuestField field)
{
    return names[field].owner;
}

const char *guest_field_member(GuestField field)
{
    return names[field].members[0];
}

typedef struct {
    const struct btf *btf;
    const char *name;
    unsigned visits;
} MemberSearch;

// NOLINTNEXTLINE(misc-no-recursion): it is bounded by MAX_NESTING.
static int64_t find_member(MemberSearch *search, const struct btf_type *type, int nesting)
{
    if (!type || !btf_is_composite(type) || nesting > MAX_NESTING)
        return NOT_FOUND;
    for (unsigned i = 0; i < btf_vlen(type) && search->visits++ < MAX_MEMBERS_VISITED; i++) {
        const struct btf_member *member = &btf_members(type)[i];
        const char *name = btf__name_by_offset(search->btf, member->name_off);
        int64_t within = NOT_FOUND;
        if (name && strcmp(name, search->name) == 0)
            within = 0;
        else if (name && !*name)
            within = find_member(search, btf__type_by_id(search->btf, member->type), nesting + 1);
        if (within != NOT_FOUND)
            return btf_member_bit_offset(type, i) / 8 + within;
    }
    return NOT_FOUND;
}

static bool is_called(const char *name, const char *wanted)
{
    return wanted && *name == *wanted && strcmp(name, wanted) == 0;
}

// One pass finds all the structs. libbpf's own search would trust the offsets of their names.
static void find_structs(const struct btf *btf, const struct btf_type *owners[FIELD_COUNT])
{
    for (uint32_t id = 1; id < btf__type_cnt(btf); id++) {
        const struct btf_type *type = btf__type_by_id(btf, id);
        const char *name = btf_is_struct(type) ? btf__name_by_offset(btf, type->name_off) : NULL;
        for (int field = 0; name && field < FIELD_COUNT; field++)
            if (!owners[field] &&
                (is_called(name, names[field].owner) || is_called(name, names[field].old_owner)))
                owners[field] = type;
    }
}

static int64_t find_field(const struct btf *btf, const struct btf_type *owner, GuestField field)
{
    const char *const *members = names[field].members;
    int64_t offset = NOT_FOUND;
    for (int i = 0; i < MAX_SPELLINGS && members[i] && offset == NOT_FOUND; i++)
        offset = find_member(&(MemberSearch){ btf, members[i] }, owner, 0);
    return offset;
}

static bool find_fields(const struct btf *btf, const struct btf_type *const *owners,
                        GuestField first, GuestField end, GuestFields *fields)
{
    for (GuestField field = first; field < end; field++) {
        int64_t offset = find_field(btf, owners[field], field);
        if (offset == NOT_FOUND || offset > MAX_OFFSET)
            return false;
        fields->offsets[field] = offset;
    }
    return true;
}

bool guest_fields_parse(const void *btf_bytes, size_t size, GuestFields *fields)
{
    struct btf *btf = btf__new(btf_bytes, size);
    if (!btf)
        return false;
    const struct btf_type *owners[FIELD_COUNT] = { 0 };
    find_structs(btf, owners);
    bool has_tasks = find_fields(btf, owners, FIELD_TASK_TGID, FIELD_MM_TREE, fields);
    fields->has_maple_tree = find_fields(btf, owners, FIELD_MM_TREE, FIELD_MM_RED_BLACK, fields);
    bool has_red_black = find_fields(btf, owners, FIELD_MM_RED_BLACK, FIELD_VMA_START, fields);
    fields->has_files = (fields->has_maple_tree || has_red_black) &&
                        find_fields(btf, owners, FIELD_VMA_START, FIELD_FILE_INODE, fields);
    fields->has_stamps = find_fields(btf, owners, FIELD_FILE_INODE, FIELD_INODE_CACHE, fields);
    fields->has_page_cache =
        find_fields(btf, owners, FIELD_INODE_CACHE, FIELD_BACKING_PATH, fields);
    fields->has_backing_files =
        find_fields(btf, owners, FIELD_BACKING_PATH, FIELD_TASK_CGROUPS, fields);
    fields->has_cgroups = find_fields(btf, owners, FIELD_TASK_CGROUPS, FIELD_HOT_IRQ_STACK, fields);
    fields->has_hot_variables =
        find_fields(btf, owners, FIELD_HOT_IRQ_STACK, FIELD_MODULE_TEXT, fields);
    fields->has_module_orc = find_fields(btf, owners, FIELD_MODULE_TEXT, FIELD_MODULE_LIST, fields);
    fields->has_modules = find_fields(btf, owners, FIELD_MODULE_LIST, FIELD_BPF_LIST, fields);
    fields->has_bpf_names = find_fields(btf, owners, FIELD_BPF_LIST, FIELD_RESOURCE_START, fields);
    fields->has_resources = find_fields(btf, owners, FIELD_RESOURCE_START, FIELD_COUNT, fields);
    btf__free(btf);
    return has_tasks;
}
