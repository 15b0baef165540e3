#include "host/resolve/kernel_modules.h"

#include <dirent.h>

// Each loading makes a new folder in sysfs, whose inode number therefore tells it from the others.
struct KernelModules {
    GHashTable *inodes; // by name
};

static KernelModules *create(void)
{
    KernelModules *modules = g_atomic_rc_box_new(KernelModules);
    modules->inodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return modules;
}

KernelModules *kernel_modules_read(void)
{
    KernelModules *modules = create();
    DIR *folder = opendir("/sys/module");
    if (!folder)
        return modules;
    for (const struct dirent *entry; (entry = readdir(folder));)
        g_hash_table_insert(modules->inodes, g_strdup(entry->d_name),
                            GSIZE_TO_POINTER(entry->d_ino));
    closedir(folder);
    return modules;
}

KernelModules *kernel_modules_ref(KernelModules *modules)
{
    return g_atomic_rc_box_acquire(modules);
}

static void clear(void *modules)
{
    g_hash_table_unref(((KernelModules *)modules)->inodes);
}

void kernel_modules_unref(KernelModules *modules)
{
    g_atomic_rc_box_release_full(modules, clear);
}

bool kernel_modules_share(const KernelModules *a, const KernelModules *b, const char *name)
{
    const void *inode = g_hash_table_lookup(a->inodes, name);
    return inode && inode == g_hash_table_lookup(b->inodes, name);
}

KernelModules *kernel_modules_intersect(const KernelModules *before, const KernelModules *after)
{
    KernelModules *both = create();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, before->inodes);
    for (void *name, *inode; g_hash_table_iter_next(&iterator, &name, &inode);) {
        if (kernel_modules_share(before, after, name))
            g_hash_table_insert(both->inodes, g_strdup(name), inode);
    }
    return both;
}

bool kernel_modules_include(const KernelModules *all, const KernelModules *some)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, some->inodes);
    for (void *name; g_hash_table_iter_next(&iterator, &name, NULL);) {
        if (!kernel_modules_share(all, some, name))
            return false;
    }
    return true;
}
