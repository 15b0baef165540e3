#include "host/recording/new_file.h"

#include "host/recording/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

// After a kill these hold a recording's last moments, so they go wherever it goes.
static const char *const sidecars[] = { "-wal", "-shm", "-journal" };

static bool fail(GError **error, const char *action, const char *path)
{
    g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED,
                "cannot %s %s: %s" HINT "name a file in a folder that you can write to, with -o",
                action, path, g_strerror(errno));
    return false;
}

static bool rename_if_unused(const char *from, const char *to)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return true;
    // NFS and some FUSE file systems lack the flag.
    return errno == EINVAL && link(from, to) == 0 && unlink(from) == 0;
}

static void move_sidecars(const char *from, const char *to)
{
    for (size_t i = 0; i < G_N_ELEMENTS(sidecars); i++) {
        g_autofree char *sidecar = g_strconcat(from, sidecars[i], NULL);
        g_autofree char *target = g_strconcat(to, sidecars[i], NULL);
        rename(sidecar, target);
    }
}

static bool move_recording(const char *from, const char *to)
{
    if (!rename_if_unused(from, to))
        return false;
    move_sidecars(from, to);
    return true;
}

static bool is_being_written(const char *path)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_locked = flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    close(fd);
    return is_locked;
}

static bool make_way(NewFile *file, const char *path, GError **error)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return true;

    const char *obstacle = !S_ISREG(status.st_mode) ? "is not a regular file"
                           : is_being_written(path) ? "is being written by another virtprof"
                                                    : NULL;
    if (obstacle) {
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED,
                    "%s %s" HINT "name another file with -o", path, obstacle);
        return false;
    }

    for (unsigned number = 1;; number++) {
        g_autofree char *unused = g_strdup_printf("%s.%u", path, number);
        if (move_recording(path, unused)) {
            file->moved_to = g_steal_pointer(&unused);
            return true;
        }
        if (errno != EEXIST)
            return fail(error, "set aside the earlier", path);
    }
}

static bool read_id(const char *variable, guint64 *id)
{
    const char *text = g_getenv(variable);
    return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, id, NULL);
}

static void give_to_sudo_user(int fd)
{
    guint64 uid, gid;
    if (geteuid() == 0 && read_id("SUDO_UID", &uid) && read_id("SUDO_GID", &gid) &&
        fchown(fd, uid, gid) < 0)
        g_debug("the recording stays root's: %s", g_strerror(errno));
}

NewFile *new_file_create(const char *path, GError **error)
{
    g_autoptr(NewFile) file = g_new0(NewFile, 1);
    file->fd = -1;
    if (!make_way(file, path, error))
        return NULL;

    file->fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file->fd >= 0)
        file->path = realpath(path, NULL);
    if (!file->path) {
        fail(error, "create", path);
        if (file->moved_to)
            move_recording(file->moved_to, path);
        return NULL;
    }
    flock(file->fd, LOCK_EX | LOCK_NB);
    give_to_sudo_user(file->fd);
    return g_steal_pointer(&file);
}

void new_file_free(NewFile *file)
{
    if (file->fd >= 0)
        close(file->fd);
    free(file->path);
    g_free(file->moved_to);
    g_free(file);
}

static void remove_sidecars(const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(sidecars); i++) {
        g_autofree char *sidecar = g_strconcat(path, sidecars[i], NULL);
        unlink(sidecar);
    }
}

void new_file_discard(NewFile *file)
{
    unlink(file->path);
    remove_sidecars(file->path);
    if (file->moved_to)
        move_recording(file->moved_to, file->path);
}

NewFile *new_file_create_spare(const char *path, GError **error)
{
    g_autofree char *spare = g_strconcat(path, ".new", NULL);
    unlink(spare);
    remove_sidecars(spare);
    return new_file_create(spare, error);
}

bool new_file_replace(const char *from, const char *to, GError **error)
{
    remove_sidecars(to);
    if (rename(from, to) < 0)
        return fail(error, "replace", to);
    move_sidecars(from, to);
    return true;
}
