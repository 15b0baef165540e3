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
} names[FIELD_COUNT] = {
    [FIELD_TASK_TGID] = { "task_struct", { "tgid" } },
    [FIELD_TASK_LEADER] = { "task_struct", { "group_leader" } },
    [FIELD_TASK_NAME] = { "task_struct", { "comm" } },
    [FIELD_TASK_MM] = { "task_struct", { "mm" } },
    [FIELD_TASK_STACK] = { "task_struct", { "stack" } },
    [FIELD_MM_PGD] = { "mm_struct", { "pgd" } },
    [FIELD_MM_TREE] = { "mm_struct", { "mm_mt" } },
    [FIELD_TREE_ROOT] = { "maple_tree", { "ma_root" } },
    [FIELD_MM_RED_BLACK] = { "mm_struct", { "mm_rb" } },
    [FIELD_VMA_RED_BLACK] = { "vm_area_struct", { "vm_rb" } },
    [FIELD_VMA_START] = { "vm_area_struct", { "vm_start" } },
    [FIELD_VMA_END] = { "vm_area_struct", { "vm_end" } },
    [FIELD_VMA_MM] = { "vm_area_struct", { "vm_mm" } },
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
    [FIELD_MODULE_LIST] = { "module", { "list" } },
    [FIELD_MODULE_NAME] = { "module", { "name" } },
    [FIELD_MODULE_SYMBOLS] = { "module", { "kallsyms" } },
    [FIELD_SYMBOLS_TABLE] = { "mod_kallsyms", { "symtab" } },
    [FIELD_SYMBOLS_COUNT] = { "mod_kallsyms", { "num_symtab" } },
    [FIELD_SYMBOLS_NAMES] = { "mod_kallsyms", { "strtab" } },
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

// One pass finds all the structs. libbpf's own search would trust the offsets of their names.
static void find_structs(const struct btf *btf, const struct btf_type *owners[FIELD_COUNT])
{
    for (uint32_t id = 1; id < btf__type_cnt(btf); id++) {
        const struct btf_type *type = btf__type_by_id(btf, id);
        const char *name = btf_is_struct(type) ? btf__name_by_offset(btf, type->name_off) : NULL;
        for (int field = 0; name && field < FIELD_COUNT; field++)
            if (!owners[field] && *name == *names[field].owner && !strcmp(name, names[field].owner))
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
    fields->has_stamps = find_fields(btf, owners, FIELD_FILE_INODE, FIELD_MODULE_LIST, fields);
    fields->has_modules = find_fields(btf, owners, FIELD_MODULE_LIST, FIELD_RESOURCE_START, fields);
    fields->has_resources = find_fields(btf, owners, FIELD_RESOURCE_START, FIELD_COUNT, fields);
    btf__free(btf);
    return has_tasks;
}
