#include "host/guests/memory/mappings.h"

#include "host/guests/memory/page_cache.h"

enum {
    MAX_TREE_HEIGHT = 48,
    MAX_PATH_STEPS = 64,
    MAX_COMPONENT_BYTES = 255,
    MAX_PATH_BYTES = 4096,
    VM_EXEC = 4,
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

// A new program gets a new mm, but may get the last one's address. Its name tells them apart.
typedef struct {
    uint64_t boot;
    uint64_t mm;
    uint64_t pid;
    uint64_t name[2];
} ProgramKey;

struct GuestMappings {
    GHashTable *programs; // the key's bytes -> its GuestRegions so far
};

static uint64_t search_maple_tree(KernelReader *reader, uint64_t mm, uint64_t address)
{
    uint64_t entry =
        kernel_load_field(reader, kernel_field_address(reader, mm, FIELD_MM_TREE), FIELD_TREE_ROOT);
    for (int height = 0; height < MAX_TREE_HEIGHT; height++) {
        kernel_reader_step(reader);
        uint64_t node[MAPLE_NODE_BYTES / sizeof(uint64_t)];
        if (!kernel_read(reader, entry - entry % MAPLE_NODE_BYTES, node, sizeof node))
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

static uint64_t search_red_black_tree(KernelReader *reader, uint64_t mm, uint64_t address)
{
    uint64_t node = kernel_load_field(reader, mm, FIELD_MM_RED_BLACK);
    for (int height = 0; node && height < MAX_TREE_HEIGHT; height++) {
        kernel_reader_step(reader);
        uint64_t vma = node - kernel_field_address(reader, 0, FIELD_VMA_RED_BLACK);
        if (address < kernel_load_field(reader, vma, FIELD_VMA_START))
            node = kernel_load(reader, node, RED_BLACK_LEFT);
        else if (address >= kernel_load_field(reader, vma, FIELD_VMA_END))
            node = kernel_load(reader, node, RED_BLACK_RIGHT);
        else
            return vma;
    }
    return 0;
}

static bool prepend_component(KernelReader *reader, uint64_t dentry, GString *path)
{
    uint64_t qstr = kernel_field_address(reader, dentry, FIELD_DENTRY_NAME);
    uint32_t length = kernel_load(reader, qstr, QSTR_LENGTH);
    char name[MAX_COMPONENT_BYTES + 1] = { 0 };
    if (!length || length > MAX_COMPONENT_BYTES || path->len + length >= MAX_PATH_BYTES ||
        !kernel_read(reader, kernel_load(reader, qstr, QSTR_NAME), name, length) ||
        strcspn(name, "/") != length || g_str_equal(name, ".."))
        return false;
    g_string_prepend_c(g_string_prepend(path, name), '/');
    return true;
}

static uint64_t find_root(KernelReader *reader, uint64_t task)
{
    uint64_t fs = kernel_load_field(reader, task, FIELD_TASK_FS);
    return kernel_load(reader, kernel_field_address(reader, fs, FIELD_FS_ROOT), PATH_DENTRY);
}

static bool is_deleted(KernelReader *reader, uint64_t dentry)
{
    return !kernel_load(reader, kernel_field_address(reader, dentry, FIELD_DENTRY_HASH),
                        HASH_PREVIOUS);
}

// The text of the struct path at PLACE, from the dentry ROOT; or NULL.
static char *climb_to_root(KernelReader *reader, uint64_t place, uint64_t root)
{
    uint64_t vfsmount = kernel_load(reader, place, PATH_MOUNT);
    uint64_t dentry = kernel_load(reader, place, PATH_DENTRY);
    if (dentry == root || is_deleted(reader, dentry))
        return NULL;
    g_autoptr(GString) path = g_string_new(NULL);
    for (int step = 0; dentry && step < MAX_PATH_STEPS; step++) {
        kernel_reader_step(reader);
        if (dentry == root)
            return path->len ? g_ref_string_new(path->str) : NULL;
        if (dentry == kernel_load(reader, vfsmount, VFSMOUNT_ROOT)) {
            uint64_t mount = vfsmount - kernel_field_address(reader, 0, FIELD_MOUNT_VFS);
            uint64_t parent = kernel_load_field(reader, mount, FIELD_MOUNT_PARENT);
            if (parent == mount)
                return NULL;
            dentry = kernel_load_field(reader, mount, FIELD_MOUNT_POINT);
            vfsmount = kernel_field_address(reader, parent, FIELD_MOUNT_VFS);
        } else if (prepend_component(reader, dentry, path)) {
            dentry = kernel_load_field(reader, dentry, FIELD_DENTRY_PARENT);
        } else {
            return NULL;
        }
    }
    return NULL;
}

// Overlayfs maps the file of one of its layers, whose own path leads to no root.
static char *read_path(KernelReader *reader, uint64_t file, uint64_t root)
{
    char *path = climb_to_root(reader, kernel_field_address(reader, file, FIELD_FILE_PATH), root);
    if (path || !reader->kernel->fields.has_backing_files)
        return path;
    return climb_to_root(reader, kernel_field_address(reader, file, FIELD_BACKING_PATH), root);
}

static char *read_name(KernelReader *reader, uint64_t file)
{
    uint64_t place = kernel_field_address(reader, file, FIELD_FILE_PATH);
    g_autoptr(GString) path = g_string_new(NULL);
    return prepend_component(reader, kernel_load(reader, place, PATH_DENTRY), path)
               ? g_ref_string_new(path->str + 1)
               : NULL;
}

static GuestStamp read_stamp(KernelReader *reader, uint64_t inode)
{
    GuestStamp stamp = { (int64_t)kernel_load_field(reader, inode, FIELD_INODE_SIZE),
                         (int64_t)kernel_load_field(reader, inode, FIELD_INODE_MTIME) };
    return stamp.size > 0 ? stamp : (GuestStamp){ 0 };
}

// The kernel's own mappings have a description, which starts with their name.
static bool is_vdso(KernelReader *reader, uint64_t vma)
{
    char name[sizeof GUEST_VDSO];
    uint64_t description = kernel_load_field(reader, vma, FIELD_VMA_PRIVATE);
    return kernel_read(reader, kernel_load(reader, description, 0), name, sizeof name) &&
           memcmp(name, GUEST_VDSO, sizeof name) == 0;
}

// Services with mount namespaces of their own share the dentry of init's root.
static void read_place(KernelReader *reader, const GuestWalk *walk, uint64_t vma,
                       GuestRegion *region)
{
    GuestPlace *place = &region->place;
    uint64_t file = kernel_load_field(reader, vma, FIELD_VMA_FILE);
    if (!file) {
        place->path = g_ref_string_new(is_vdso(reader, vma) ? GUEST_VDSO : GUEST_ANON);
        return;
    }
    uint64_t init = kernel_load_field(reader, reader->kernel->init_pid_ns, FIELD_NAMESPACE_INIT);
    uint64_t root = find_root(reader, init), own_root = find_root(reader, walk->task);
    place->path = read_path(reader, file, root);
    if (!place->path && own_root != root) {
        place->path = read_path(reader, file, own_root);
        place->is_in_own_root = place->path;
    }
    place->path = place->path ?: read_name(reader, file);
    place->file_offset = kernel_load_field(reader, vma, FIELD_VMA_PAGE_OFFSET) * GUEST_PAGE_BYTES;
    if (reader->kernel->fields.has_stamps) {
        region->inode = kernel_load_field(reader, file, FIELD_FILE_INODE);
        place->stamp = read_stamp(reader, region->inode);
        region->cached_pages = guest_page_cache_count(reader, region->inode);
    }
}

// The guest runs on while we read, so the process is checked afterwards.
static bool read_mapping(KernelReader *reader, const GuestWalk *walk, uint64_t address,
                         GuestRegion *mapping)
{
    uint64_t vma = reader->kernel->fields.has_maple_tree
                       ? search_maple_tree(reader, walk->mm, address)
                       : search_red_black_tree(reader, walk->mm, address);
    *mapping = (GuestRegion){ .start = kernel_load_field(reader, vma, FIELD_VMA_START),
                              .end = kernel_load_field(reader, vma, FIELD_VMA_END) };
    if (address < mapping->start || address >= mapping->end ||
        !(kernel_load_field(reader, vma, FIELD_VMA_FLAGS) & VM_EXEC))
        return false;
    read_place(reader, walk, vma, mapping);
    if (kernel_load_field(reader, vma, FIELD_VMA_MM) == walk->mm &&
        kernel_load_field(reader, walk->task, FIELD_TASK_MM) == walk->mm &&
        (uint32_t)kernel_load_field(reader, walk->task, FIELD_TASK_TGID) == walk->pid)
        return true;
    guest_place_clear(&mapping->place);
    return false;
}

static void mapping_clear(void *mapping)
{
    guest_place_clear(&((GuestRegion *)mapping)->place);
}

static GArray *known_mappings(GuestMappings *mappings, const GuestWalk *walk)
{
    ProgramKey program = { walk->boot, walk->mm, walk->pid, { walk->name[0], walk->name[1] } };
    g_autoptr(GBytes) key = g_bytes_new(&program, sizeof program);
    GArray *known = g_hash_table_lookup(mappings->programs, key);
    if (!known) {
        known = g_array_new(false, false, sizeof(GuestRegion));
        g_array_set_clear_func(known, mapping_clear);
        g_hash_table_insert(mappings->programs, g_steal_pointer(&key), known);
    }
    return known;
}

bool guest_mappings_find(GuestMappings *mappings, KernelReader *reader, const GuestWalk *walk,
                         uint64_t address, GuestRegion *region)
{
    if (!reader->kernel->fields.has_files)
        return false;
    GArray *known = known_mappings(mappings, walk);
    for (unsigned i = 0; i < known->len; i++) {
        *region = g_array_index(known, GuestRegion, i);
        if (address >= region->start && address < region->end)
            return true;
    }
    if (!reader->steps_left || !read_mapping(reader, walk, address, region))
        return false;
    g_array_append_vals(known, region, 1);
    return true;
}

void guest_place_clear(GuestPlace *place)
{
    g_clear_pointer(&place->path, g_ref_string_release);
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
}

void guest_mappings_free(GuestMappings *mappings)
{
    g_hash_table_unref(mappings->programs);
    g_free(mappings);
}
