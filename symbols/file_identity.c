#include "symbols/file_identity.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

FileIdentity file_identity_of(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return (FileIdentity){ 0 };
    uint64_t changed_ns =
        (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec;
    return (FileIdentity){ status.st_dev, status.st_ino, status.st_size, (int64_t)changed_ns };
}

bool file_is_local(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type != FUSE_SUPER_MAGIC &&
           system.f_type != NFS_SUPER_MAGIC && system.f_type != V9FS_MAGIC;
}

guint file_identity_hash(gconstpointer identity)
{
    const FileIdentity *file = identity;
    return (guint)(file->inode * 31 + file->device);
}

gboolean file_identity_equal(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, sizeof(FileIdentity)) == 0;
}
