#include "symbols/file_identity.h"

#include <sys/stat.h>

FileIdentity file_identity_of(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return (FileIdentity){ 0 };
    uint64_t changed_ns =
        (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec;
    return (FileIdentity){ status.st_dev, status.st_ino, status.st_size, (int64_t)changed_ns };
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
