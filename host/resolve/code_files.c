#include "host/resolve/code_files.h"

#include "host/resolve/host_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct CodeFiles {
    Naming *naming;
    GPtrArray *all;
    GHashTable *current; // as a set; without those that have since been written to
    GHashTable *checked; // those that were looked at in this batch
    Root *root;
    int64_t root_us;    // when it was taken
    bool is_root_fresh; // that was in this batch
};

static CodeKind kind_of(const Region *region)
{
    if (g_str_equal(region->backing->path, "[vdso]"))
        return CODE_IN_VDSO;
    return backing_is_anonymous(region->backing) ? CODE_FROM_JIT : CODE_IN_ELF;
}

static guint hash_file(const void *data)
{
    const CodeFile *file = data;
    return file->space ? g_direct_hash(file->space) : g_str_hash(file->backing->path);
}

static gboolean is_same_file(const void *left, const void *right)
{
    const CodeFile *a = left, *b = right;
    if (a->space || b->space)
        return a->space == b->space && a->kind == b->kind;
    return a->backing->device == b->backing->device && a->backing->inode == b->backing->inode &&
           g_str_equal(a->backing->path, b->backing->path) &&
           g_strcmp0(a->backing->build_id, b->backing->build_id) == 0;
}

CodeFiles *code_files_new(Naming *naming)
{
    CodeFiles *files = g_new0(CodeFiles, 1);
    files->naming = naming;
    files->all = g_ptr_array_new();
    files->current = g_hash_table_new(hash_file, is_same_file);
    files->checked = g_hash_table_new(NULL, NULL);
    return files;
}

static void free_file(CodeFiles *files, CodeFile *file)
{
    if (g_hash_table_lookup(files->current, file) == file)
        g_hash_table_remove(files->current, file);
    if (file->hold >= 0) {
        close(file->hold);
        files->naming->spare_descriptors++;
    }
    g_atomic_rc_box_release(file->backing);
    g_clear_pointer(&file->space, address_space_unref);
    g_free(file->interpreter);
    g_free(file->jit_path);
    jit_map_free(file->jit_map);
    g_ptr_array_unref(file->frames);
    g_free(file);
}

void code_files_free(CodeFiles *files)
{
    for (unsigned i = 0; i < files->all->len; i++)
        free_file(files, files->all->pdata[i]);
    g_ptr_array_unref(files->all);
    g_hash_table_unref(files->current);
    g_hash_table_unref(files->checked);
    files->naming->spare_descriptors += files->root != NULL;
    root_free(files->root);
    g_free(files);
}

// Whether the file is as it was when it was first held. Unlinking it is no change.
static bool is_unchanged(CodeFile *file, int fd)
{
    struct stat status;
    if (file->kind != CODE_IN_ELF)
        return true;
    if (fstat(fd, &status) != 0)
        return false;
    int64_t written_ns = (int32_t)status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec;
    if (!file->size) {
        file->size = status.st_size;
        file->written_ns = written_ns;
    }
    return file->size == status.st_size && file->written_ns == written_ns;
}

static int hold_elf_file(const CodeFiles *files, const AddressSpace *space, const Region *region)
{
    int hold = hold_mapped_file(space, region);
    if (hold >= 0)
        return hold;
    g_autoptr(Root) root = root_of_space(space);
    if (!root && space->founder)
        root = root_of_space(space->founder);
    hold = hold_file_by_path(root, region->backing, true);
    if (hold < 0)
        hold = hold_file_by_path(files->root, region->backing, true);
    if (hold >= 0)
        return hold;
    g_autoptr(Root) host = root_new_for_process(getpid());
    return hold_file_by_path(host, region->backing, false);
}

static int take_hold(const CodeFiles *files, CodeFile *file, const AddressSpace *space,
                     const Region *region)
{
    switch (file->kind) {
    case CODE_IN_VDSO:
        return region->start > UINT32_MAX ? hold_vdso() : -1;
    case CODE_FROM_JIT:
        return hold_jit_map(space, &file->jit_path);
    default:
        return hold_elf_file(files, space, region);
    }
}

static void refresh_root(CodeFiles *files, const AddressSpace *space)
{
    if (files->is_root_fresh || (!files->root && files->naming->spare_descriptors <= 0))
        return;
    Root *root = root_of_space(space);
    if (!root)
        return;
    files->naming->spare_descriptors -= !files->root;
    root_free(files->root);
    files->root = root;
    files->root_us = g_get_monotonic_time();
    files->is_root_fresh = true;
}

static CodeFile *add_file(CodeFiles *files, const CodeFile *key)
{
    CodeFile *file = g_memdup2(key, sizeof *key);
    g_atomic_rc_box_acquire(file->backing);
    if (file->space)
        address_space_ref(file->space);
    file->hold = -1;
    file->frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_job_free);
    g_ptr_array_add(files->all, file);
    g_hash_table_add(files->current, file);
    return file;
}

CodeFile *code_files_get(CodeFiles *files, AddressSpace *space, const Region *region)
{
    CodeFile key = { kind_of(region), region->backing };
    // 32-bit processes have a vDSO of their own.
    if (key.kind == CODE_FROM_JIT || (key.kind == CODE_IN_VDSO && region->start <= UINT32_MAX))
        key.space = space;
    CodeFile *file = g_hash_table_lookup(files->current, &key);
    if (file && g_hash_table_contains(files->checked, file))
        return file;
    if (!file || (file->hold >= 0 && !is_unchanged(file, file->hold)))
        file = add_file(files, &key);
    g_hash_table_add(files->checked, file);
    file->used_us = g_get_monotonic_time();
    if (files->naming->is_offline)
        return file;

    if ((file->hold < 0 && file->kind == CODE_IN_ELF) ||
        file->used_us - files->root_us > G_TIME_SPAN_SECOND)
        refresh_root(files, space);
    if (file->hold < 0 && files->naming->spare_descriptors > 0 &&
        (file->hold = take_hold(files, file, space, region)) >= 0) {
        files->naming->spare_descriptors--;
        is_unchanged(file, file->hold);
    }
    return file;
}

int code_files_open(CodeFiles *files, CodeFile *file, const AddressSpace *space,
                    const Region *region)
{
    if (file->is_refused)
        return -1;
    int hold = file->hold >= 0 ? file->hold : take_hold(files, file, space, region);
    int fd = hold >= 0 && is_unchanged(file, hold) ? reopen(hold, O_RDONLY) : -1;
    if (hold != file->hold)
        close(hold);
    return fd;
}

const char *code_files_traced_build_id(const CodeFiles *files, const CodeFile *file)
{
    const Backing *backing = file->backing;
    return backing->build_id ?: g_hash_table_lookup(files->naming->build_ids, backing->path);
}

static int open_and_release(int hold)
{
    int fd = reopen(hold, O_RDONLY);
    if (hold >= 0)
        close(hold);
    return fd;
}

// The same kernel has the same vDSO, though 32-bit processes have another.
static bool is_our_vdso(const Naming *naming, const CodeFile *file)
{
    g_autofree char *running = running_kernel_build_id();
    return !file->space && running && g_strcmp0(naming->kernel_build_id, running) == 0;
}

static int open_vdso(Symbolizer *symbolizer, ElfFile wanted)
{
    wanted.fd = open_and_release(hold_vdso());
    if (wanted.fd < 0 || symbolizer_check(symbolizer, &wanted))
        return wanted.fd;
    close(wanted.fd);
    return -1;
}

// Without a build id, only a trace of this host has inodes, by which to know a file again.
int code_files_open_traced(const CodeFiles *files, const CodeFile *file, Symbolizer *symbolizer)
{
    g_autoptr(Root) root = root_new("/", NULL);
    ElfFile elf = { -1, file->backing->path, code_files_traced_build_id(files, file), open_in_root,
                    root };
    if (file->kind == CODE_IN_VDSO && (elf.build_id || is_our_vdso(files->naming, file)))
        return open_vdso(symbolizer, elf);
    if (elf.build_id)
        return symbolizer_find(symbolizer, &elf, true);
    if (!file->backing->inode)
        return -1;
    return open_and_release(hold_file_by_path(root, file->backing, false));
}

Root *code_files_last_root(const CodeFiles *files)
{
    return files->root;
}

const GPtrArray *code_files_list(const CodeFiles *files)
{
    return files->all;
}

void code_files_end_batch(CodeFiles *files)
{
    g_hash_table_remove_all(files->checked);
    files->is_root_fresh = false;
    int64_t oldest_us = g_get_monotonic_time() - CODE_FILE_IDLE_SECONDS * G_TIME_SPAN_SECOND;
    for (unsigned i = files->all->len; i-- > 0;) {
        CodeFile *file = files->all->pdata[i];
        if (!file->frames->len && file->used_us < oldest_us)
            free_file(files, g_ptr_array_steal_index_fast(files->all, i));
    }
}
