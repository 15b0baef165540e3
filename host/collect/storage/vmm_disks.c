#include "host/collect/storage/vmm_disks.h"

#include "mapping/kernel_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_DESCRIPTORS = 4096 // a VMM chooses how many it has
};

static const char *const not_disks[] = {
    "/dev/kvm",   "/dev/null",       "/dev/zero", "/dev/urandom", "/dev/random",
    "/dev/tty",   "/dev/pt",         "/dev/net/", "/dev/tap",     "/dev/vhost",
    "/dev/vfio/", "/dev/hugepages/", "/memfd:",   "/proc/",       "/sys/",
};

// QEMU takes a protocol in a file's name, as a driver, and as a driver in JSON.
static const char *const protocol_forms[] = { "file=%s:", "file=%s+", "driver=%s",
                                              "\"driver\":\"%s\"" };
static const char *const protocols[] = { "rbd", "iscsi", "nbd", "gluster", "nfs", "ssh" };
static const char *const devices[] = { "vhost-user-blk", "vhost-user-scsi", "vhost-scsi" };

// A link's own mode is that of the descriptor, and a log is open only for writing.
static bool may_be_disk(int folder_fd, const char *name)
{
    char path[32] = "";
    struct stat link;
    if (readlinkat(folder_fd, name, path, sizeof path - 1) < 0 || path[0] != '/')
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(not_disks); i++)
        if (g_str_has_prefix(path, not_disks[i]))
            return false;
    return fstatat(folder_fd, name, &link, AT_SYMLINK_NOFOLLOW) == 0 && link.st_mode & S_IRUSR;
}

bool vmm_has_disk_file(pid_t host_pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd", host_pid);
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool is_found = false;
    const struct dirent *entry;
    for (int i = 0; !is_found && i < MOST_DESCRIPTORS && (entry = readdir(folder)); i++)
        is_found = may_be_disk(dirfd(folder), entry->d_name);
    closedir(folder);
    return is_found;
}

const char *vmm_find_other_back_end(pid_t host_pid)
{
    size_t size;
    g_autofree char *line = kernel_file_read(&size, "/proc/%d/cmdline", host_pid);
    if (!line)
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(protocols); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(protocol_forms); j++) {
            g_autofree char *text = g_strdup_printf(protocol_forms[j], protocols[i]);
            if (memmem(line, size, text, strlen(text)))
                return protocols[i];
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(devices); i++)
        if (memmem(line, size, devices[i], strlen(devices[i])))
            return devices[i];
    return NULL;
}
