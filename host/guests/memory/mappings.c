#include "host/guests/memory/mappings.h"

enum {
    MAX_TREE_HEIGHT = 48,
    MAX_PATH_STEPS = 64,
    MAX_COMPONENT_BYTES = 255,
    MAX_PATH_BYTES = 4096,
    // Through trees and paths, between two renewals. An ordinary mapping takes about ten.
    MAX_STEPS = 8192,
};

// The layouts of the kernel's smallest structs, which do not vary.
enum {
    PATH_MOUNT = 0,
    PATH_DENTRY = 8,
    QSTR_LENGTH = 4,
    QSTR_NAME = 8,
    HASH_PREVIOUS = 8,
    VFSMOUNT_ROOT = 0,
    RED_BLACK_RIGHT = 8,
    RED_BLACK_LEFT = 16,
};

// A maple tree's pointer to a node has the node's type in its low bits. A node is its parent, then
// pivots (the last address under each slot), then one slot more than it has pivots.
enum {
    MAPLE_NODE_BYTES = 256,
    MAPLE_LEAF = 1,
    MAPLE_GAP_RANGE = 3,
    MAPLE_PIVOTS = 15,
    MAPLE_GAP_PIVOTS = 9,
};

typedef struct {
    uint64_t start;
    uint64_t end;
    GuestPlace place; // of its start
} Mapping;

// A new program gets a new mm, but may get the last one's address. Its name tells them apart.
typedef struct {
    uint64_t boot;
    uint64_t mm;
    uint64_t pid;
    uint64_t name[2];
} ProgramKey;

struct GuestMappings {
    GHashTable *programs; // the key's bytes -> its Mappings so far
    unsigned steps;
};

typedef struct {
    const GuestMemory *memory;
    const GuestKernel *kernel;
    unsigned *steps;
} Reader;

static uint64_t load(const Reader *reader, uint64_t address, uint64_t offset)
{
    return guest_load_field(reader->memory, &reader->kernel->layout, address, offset);
}

static uint64_t load_field(const Reader *reader, uint64_t address, GuestField field)
{
    return guest_kernel_load(reader->memory, reader->kernel, address, field);
}

static uint64_t field_address(const Reader *reader, uint64_t address, GuestField field)
{
    return address + reader->kernel->fields.offsets[field];
}

static uint64_t search_maple_tree(const Reader *reader, uint64_t mm, uint64_t address)
{
    uint64_t entry = load_field(reader, field_address(reader, mm, FIELD_MM_TREE), FIELD_TREE_ROOT);
    for (int height = 0; height < MAX_TREE_HEIGHT; height++) {
        ++*reader->steps;
        uint64_t node[MAPLE_NODE_BYTES / sizeof(uint64_t)];
        if (!guest_memory_read_kernel(reader->memory, &reader->kernel->layout,
                                      entry - entry % MAPLE_NODE_BYTES, node, sizeof node))
            return 0;
        unsigned type = entry >> 3 & 15;
        unsigned pivots = type == MAPLE_GAP_RANGE ? MAPLE_GAP_PIVOTS : MAPLE_PIVOTS;
        unsigned slot = 0;
        while (slot < pivots && node[1 + slot] < address && (slot == 0 || node[1 + slot]))
            slot++;
        entry = node[1 + pivots + slot];
        if (type == MAPLE_LEAF)
            return entry;
    }
    return 0;
}

static uint64_t search_red_black_tree(const Reader *reader, uint64_t mm, uint64_t address)
{
    uint64_t node = load_field(reader, mm, FIELD_MM_RED_BLACK);
    for (int height = 0; node && height < MAX_TREE_HEIGHT; height++) {
        ++*reader->steps;
        uint64_t vma = node - field_address(reader, 0, FIELD_VMA_RED_BLACK);
        if (address < load_field(reader, vma, FIELD_VMA_START))
            node = load(reader, node, RED_BLACK_LEFT);
        else if (address >= load_field(reader, vma, FIELD_VMA_END))
            node = load(reader, node, RED_BLACK_RIGHT);
        else
            return vma;
    }
    return 0;
}

static bool prepend_component(const Reader *reader, uint64_t dentry, GString *path)
{
    uint64_t qstr = field_address(reader, dentry, FIELD_DENTRY_NAME);
    uint32_t length = load(reader, qstr, QSTR_LENGTH);
    char name[MAX_COMPONENT_BYTES + 1] = { 0 };
    if (!length || length > MAX_COMPONENT_BYTES || path->len + length >= MAX_PATH_BYTES ||
        !guest_memory_read_kernel(reader->memory, &reader->kernel->layout,
                                  load(reader, qstr, QSTR_NAME), name, length) ||
        strcspn(name, "/") != length || g_str_equal(name, ".."))
        return false;
    g_string_prepend_c(g_string_prepend(path, name), '/');
    return true;
}

// The root of the guest's init. Services with mount namespaces of their own share this dentry.
static uint64_t find_root(const Reader *reader)
{
    uint64_t init = load_field(reader, reader->kernel->init_pid_ns, FIELD_NAMESPACE_INIT);
    uint64_t fs = load_field(reader, init, FIELD_TASK_FS);
    return load(reader, field_address(reader, fs, FIELD_FS_ROOT), PATH_DENTRY);
}

static bool climb_to_root(const Reader *reader, uint64_t vfsmount, uint64_t dentry, GString *path)
{
    uint64_t root = find_root(reader);
    for (int step = 0; dentry && step < MAX_PATH_STEPS; step++) {
        ++*reader->steps;
        if (dentry == root)
            return path->len;
        if (dentry == load(reader, vfsmount, VFSMOUNT_ROOT)) {
            uint64_t mount = vfsmount - field_address(reader, 0, FIELD_MOUNT_VFS);
            uint64_t parent = load_field(reader, mount, FIELD_MOUNT_PARENT);
            if (parent == mount)
                return false;
            dentry = load_field(reader, mount, FIELD_MOUNT_POINT);
            vfsmount = field_address(reader, parent, FIELD_MOUNT_VFS);
        } else if (prepend_component(reader, dentry, path)) {
            dentry = load_field(reader, dentry, FIELD_DENTRY_PARENT);
        } else {
            return false;
        }
    }
    return false;
}

static char *read_path(const Reader *reader, uint64_t file)
{
    uint64_t place = field_address(reader, file, FIELD_FILE_PATH);
    uint64_t dentry = load(reader, place, PATH_DENTRY);
    bool is_deleted =
        !load(reader, field_address(reader, dentry, FIELD_DENTRY_HASH), HASH_PREVIOUS);
    g_autoptr(GString) path = g_string_new(NULL);
    if (!is_deleted && climb_to_root(reader, load(reader, place, PATH_MOUNT), dentry, path))
        return g_ref_string_new(path->str);
    g_string_truncate(path, 0);
    return prepend_component(reader, dentry, path) ? g_ref_string_new(path->str + 1) : NULL;
}

static GuestStamp read_stamp(const Reader *reader, uint64_t file)
{
    if (!reader->kernel->fields.has_stamps)
        return (GuestStamp){ 0 };
    uint64_t inode = load_field(reader, file, FIELD_FILE_INODE);
    GuestStamp stamp = { (int64_t)load_field(reader, inode, FIELD_INODE_SIZE),
                         (int64_t)load_field(reader, inode, FIELD_INODE_MTIME) };
    return stamp.size > 0 ? stamp : (GuestStamp){ 0 };
}

static GuestPlace read_place(const Reader *reader, uint64_t vma)
{
    uint64_t file = load_field(reader, vma, FIELD_VMA_FILE);
    if (!file)
        return (GuestPlace){ g_ref_string_new("[anon]") };
    return (GuestPlace){ read_path(reader, file),
                         load_field(reader, vma, FIELD_VMA_PAGE_OFFSET) * GUEST_PAGE_BYTES,
                         read_stamp(reader, file) };
}

// The guest runs on while we read, so the process is checked afterwards.
static bool read_mapping(const Reader *reader, const GuestWalk *walk, uint64_t address,
                         Mapping *mapping)
{
    uint64_t vma = reader->kernel->fields.has_maple_tree
                       ? search_maple_tree(reader, walk->mm, address)
                       : search_red_black_tree(reader, walk->mm, address);
    *mapping = (Mapping){ .start = load_field(reader, vma, FIELD_VMA_START),
                          .end = load_field(reader, vma, FIELD_VMA_END) };
    if (address < mapping->start || address >= mapping->end)
        return false;
    mapping->place = read_place(reader, vma);
    if (load_field(reader, vma, FIELD_VMA_MM) == walk->mm &&
        load_field(reader, walk->task, FIELD_TASK_MM) == walk->mm &&
        (uint32_t)load_field(reader, walk->task, FIELD_TASK_TGID) == walk->pid)
        return true;
    guest_places_clear(&mapping->place, 1);
    return false;
}

// KNOWN owns the path.
static bool find_mapping(const Reader *reader, const GuestWalk *walk, uint64_t address,
                         GArray *known, Mapping *mapping)
{
    for (unsigned i = 0; i < known->len; i++) {
        *mapping = g_array_index(known, Mapping, i);
        if (address >= mapping->start && address < mapping->end)
            return true;
    }
    if (*reader->steps >= MAX_STEPS || !read_mapping(reader, walk, address, mapping))
        return false;
    g_array_append_vals(known, mapping, 1);
    return true;
}

static void mapping_clear(void *mapping)
{
    guest_places_clear(&((Mapping *)mapping)->place, 1);
}

static GArray *known_mappings(GuestMappings *mappings, const GuestWalk *walk)
{
    ProgramKey program = { walk->boot, walk->mm, walk->pid, { walk->name[0], walk->name[1] } };
    g_autoptr(GBytes) key = g_bytes_new(&program, sizeof program);
    GArray *known = g_hash_table_lookup(mappings->programs, key);
    if (!known) {
        known = g_array_new(false, false, sizeof(Mapping));
        g_array_set_clear_func(known, mapping_clear);
        g_hash_table_insert(mappings->programs, g_steal_pointer(&key), known);
    }
    return known;
}

void guest_mappings_find(GuestMappings *mappings, const GuestMemory *memory,
                         const GuestKernel *kernel, const GuestWalk *walk, GuestPlace *places)
{
    if (!kernel->fields.has_files || walk->boot != kernel->layout.boot)
        return;
    Reader reader = { memory, kernel, &mappings->steps };
    GArray *known = known_mappings(mappings, walk);
    for (unsigned i = 0; i < walk->depth; i++) {
        uint64_t address = walk->frames[i];
        Mapping mapping;
        if (find_mapping(&reader, walk, address, known, &mapping) && mapping.place.path)
            places[i] = (GuestPlace){ g_ref_string_acquire(mapping.place.path),
                                      mapping.place.file_offset + (address - mapping.start),
                                      mapping.place.stamp };
    }
}

void guest_places_clear(GuestPlace *places, size_t count)
{
    for (size_t i = 0; i < count; i++)
        g_clear_pointer(&places[i].path, g_ref_string_release);
}

GuestMappings *guest_mappings_new(void)
{
    GuestMappings *mappings = g_new0(GuestMappings, 1);
    mappings->programs = g_hash_table_new_full(
        g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, (GDestroyNotify)g_array_unref);
    return mappings;
}

void guest_mappings_renew(GuestMappings *mappings)
{
    g_hash_table_remove_all(mappings->programs);
    mappings->steps = 0;
}

void guest_mappings_free(GuestMappings *mappings)
{
    g_hash_table_unref(mappings->programs);
    g_free(mappings);
}
