#include "host/resolve/host_files.h"

#include "host/recording/rows.h"
#include "mapping/process.h"
#include "symbols/hex.h"

#include "base/clock.h"
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int open_in_root(const char *path, void *root)
{
    return root ? root_open(root, path, NULL) : -1;
}

Root *root_of_space(const AddressSpace *space)
{
    if (space->ended_ns != INT64_MAX)
        return NULL;
    return root_new_for_process(space->pid) ?: root_new_for_process(space->tid);
}

// Closes FD, and gives a hold on its file if IS_WANTED.
static int exchange_for_hold(int fd, bool is_wanted)
{
    if (fd < 0)
        return -1;
    int hold = is_wanted ? reopen(fd, O_PATH) : -1;
    close(fd);
    return hold;
}

// Overlays put the number of the layer in the high bits, and show another device than the mapping.
static bool has_inode(const struct stat *status, const Backing *backing)
{
    return (uint32_t)status->st_ino == (uint32_t)backing->inode;
}

// A file that an overlay has copied up keeps its old inode number in name only.
static bool has_path(const char *link, const Backing *backing)
{
    g_autofree char *path = g_file_read_link(link, NULL);
    return path && g_str_has_suffix(path, backing->path);
}

static int hold_through_thread(pid_t tid, const Region *region)
{
    char link[80];
    g_snprintf(link, sizeof link, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, region->start,
               region->end);
    int hold = open(link, O_PATH | O_CLOEXEC);
    if (hold < 0)
        return -1;
    struct stat status;
    if (fstat(hold, &status) == 0 && S_ISREG(status.st_mode) &&
        (has_inode(&status, region->backing) || has_path(link, region->backing)))
        return hold;
    close(hold);
    return -1;
}

int hold_mapped_file(const AddressSpace *space, const Region *region)
{
    if (space->ended_ns != INT64_MAX)
        return -1;
    int hold = hold_through_thread(space->pid, region);
    pid_t tid = space->tid;
    return hold < 0 && tid != space->pid ? hold_through_thread(tid, region) : hold;
}

// How long ago the file last changed.
static int64_t age_ns(const struct stat *status)
{
    int64_t seconds = CLAMP(status->st_ctim.tv_sec, 0, INT64_MAX / NS_PER_S - 1);
    return clock_now_ns(CLOCK_REALTIME) - (seconds * NS_PER_S + status->st_ctim.tv_nsec);
}

int hold_file_by_path(const Root *root, const Backing *backing, bool is_own_root)
{
    int fd = root ? root_open(root, backing->path, NULL) : -1;
    struct stat status;
    // Inode numbers are reused, so the file must also be older than the mapping.
    return exchange_for_hold(
        fd, fd >= 0 && fstat(fd, &status) == 0 && has_inode(&status, backing) &&
                (is_own_root || status.st_dev == backing->device) &&
                age_ns(&status) >= clock_now_ns(CLOCK_MONOTONIC) - backing->seen_ns);
}

// Anyone may write to a shared /tmp, and a map outlives the process that had the pid before.
static bool is_own_jit_map(int fd, const ThreadIds *ids)
{
    struct stat status;
    ThreadStat process;
    if (fstat(fd, &status) != 0 || (status.st_uid != ids->host_uid && status.st_uid != 0) ||
        !thread_read_stat("/proc", ids->host_pid, &process))
        return false;
    int64_t process_age_ns = clock_now_ns(CLOCK_BOOTTIME) - (int64_t)process.start_ns;
    return age_ns(&status) <= process_age_ns + NS_PER_S; // some file systems keep whole seconds
}

// Most processes that are asked about have none, and are asked again, so *PATH is kept.
int hold_jit_map(const AddressSpace *space, char **path)
{
    ThreadIds ids;
    g_autoptr(Root) root = root_of_space(space);
    if (root && !*path && thread_read_ids("/proc", space->pid, &ids))
        *path = g_strdup_printf("/tmp/perf-%d.map", ids.pid);
    int fd = root && *path ? root_open(root, *path, NULL) : -1;
    return exchange_for_hold(fd, fd >= 0 && thread_read_ids("/proc", space->pid, &ids) &&
                                     is_own_jit_map(fd, &ids));
}

int hold_vdso(void)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd < 0)
        return -1;
    size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
    return exchange_for_hold(fd, write(fd, image, size) == (ssize_t)size);
}

char *running_kernel_build_id(void)
{
    g_autofree char *notes = NULL;
    size_t size = 0;
    g_file_get_contents("/sys/kernel/notes", &notes, &size, NULL);
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        Elf64_Nhdr note;
        memcpy(&note, notes + at, sizeof note);
        const char *owner = notes + at + sizeof note;
        size_t body = at + sizeof note + ((note.n_namesz + 3UL) & ~3UL);
        at = body + ((note.n_descsz + 3UL) & ~3UL);
        if (at <= size && note.n_type == NT_GNU_BUILD_ID && g_str_equal(owner, "GNU"))
            return hex_from_bytes(notes + body, note.n_descsz);
    }
    return NULL;
}
