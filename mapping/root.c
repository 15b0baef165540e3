#include "mapping/root.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    // Over sshfs, larger reads of a file in /proc take quadratic time.
    UNSIZED_READ_BYTES = 4096,
    SIZED_READ_BYTES = 256 * 1024,
    MAX_LOOKUP_TRIES = 16,
};

struct Root {
    int fd;
    bool refuses_kernel_files;
};

static void set_errno_error(GError **error, const char *path)
{
    int code = errno;
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(code), "%s: %s", path,
                g_strerror(code));
}

Root *root_new(const char *directory, GError **error)
{
    int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        set_errno_error(error, directory);
        return NULL;
    }
    Root *root = g_new0(Root, 1);
    root->fd = fd;
    return root;
}

Root *root_new_confined(const char *directory, GError **error)
{
    Root *root = root_new(directory, error);
    if (root)
        root->refuses_kernel_files = true;
    return root;
}

Root *root_new_for_process(pid_t host_pid)
{
    g_autofree char *directory = g_strdup_printf("/proc/%d/root", host_pid);
    return root_new_confined(directory, NULL);
}

void root_free(Root *root)
{
    if (!root)
        return;
    close(root->fd);
    g_free(root);
}

int open_within(int directory_fd, const char *path, int flags)
{
    struct open_how how = {
        .flags = (unsigned)flags | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    // The kernel gives up on ".." when any mount or rename races with it.
    for (int tries = 1;; tries++) {
        int fd = (int)syscall(SYS_openat2, directory_fd, path, &how, sizeof how);
        if (fd >= 0 || (errno != EAGAIN && errno != EINTR) || tries == MAX_LOOKUP_TRIES)
            return fd;
    }
}

int reopen(int fd, int flags)
{
    char link[32];
    g_snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    // Without O_NONBLOCK, the holder of a lease on the file could keep us waiting.
    return fd < 0 ? -1 : open(link, flags | O_NONBLOCK | O_CLOEXEC);
}

static bool is_kernel_file(int fd)
{
    static const long kinds[] = { PROC_SUPER_MAGIC, SYSFS_MAGIC, DEBUGFS_MAGIC, TRACEFS_MAGIC,
                                  SECURITYFS_MAGIC };
    struct statfs system;
    if (fstatfs(fd, &system) != 0)
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (system.f_type == kinds[i])
            return true;
    }
    return false;
}

int root_open(const Root *root, const char *path, GError **error)
{
    // Merely opening a device can have effects, so look at the file first.
    int handle = open_within(root->fd, path, O_PATH), fd = -1;
    struct stat status;
    bool is_there = handle >= 0 && fstat(handle, &status) == 0;
    if (is_there &&
        (!S_ISREG(status.st_mode) || (root->refuses_kernel_files && is_kernel_file(handle))))
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL, "%s: not a regular file", path);
    else if (!is_there || (fd = reopen(handle, O_RDONLY)) < 0)
        set_errno_error(error, path);
    if (handle >= 0)
        close(handle);
    return fd;
}

static GString *read_bounded(int fd, const char *path, size_t max_size, GError **error)
{
    struct stat status;
    size_t claimed = fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    size_t step = CLAMP(claimed, UNSIZED_READ_BYTES, SIZED_READ_BYTES);

    g_autoptr(GString) text = g_string_new(NULL);
    while (claimed <= max_size && text->len <= max_size) {
        size_t filled = text->len;
        g_string_set_size(text, filled + step);
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, text->str + filled, step));
        if (count < 0) {
            set_errno_error(error, path);
            return NULL;
        }
        g_string_truncate(text, filled + (size_t)count);
        if (count == 0)
            return g_steal_pointer(&text);
    }
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED, "%s: larger than the limit of %zu bytes",
                path, max_size);
    return NULL;
}

char *root_read(const Root *root, const char *path, size_t max_size, size_t *size, GError **error)
{
    int fd = root_open(root, path, error);
    if (fd < 0)
        return NULL;
    GString *text = read_bounded(fd, path, max_size, error);
    close(fd);
    if (!text)
        return NULL;
    if (size)
        *size = text->len;
    return g_string_free(text, false);
}

char **root_list(const Root *root, const char *path, unsigned max_count)
{
    int fd = open_within(root->fd, path, O_RDONLY | O_DIRECTORY);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    GPtrArray *names = g_ptr_array_new();
    for (const struct dirent *entry; names->len < max_count && (entry = readdir(directory));) {
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            g_ptr_array_add(names, g_strdup(entry->d_name));
    }
    closedir(directory);
    g_ptr_array_add(names, NULL);
    return (char **)g_ptr_array_free(names, false);
}
