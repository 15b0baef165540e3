#include "host/recording/safe_path.h"

#include "host/recording/error.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    MAX_LINKS = 40 // as in the kernel
};

static bool read_id(const char *variable, guint64 *id)
{
    const char *text = g_getenv(variable);
    return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, id, NULL);
}

static bool find_sudo_user(guint64 *uid, guint64 *gid)
{
    return geteuid() == 0 && read_id("SUDO_UID", uid) && read_id("SUDO_GID", gid);
}

void file_give_to_sudo_user(int fd)
{
    guint64 uid, gid;
    if (find_sudo_user(&uid, &gid) && fchown(fd, uid, gid) < 0)
        g_debug("the file keeps its owner: %s", g_strerror(errno));
}

// A file server may take root for nobody. These ids are the thread's own, and serve only for files.
#define AS_ROOT_OR_SUDO_USER(call)                                                                 \
    ({                                                                                             \
        int result = (call), cause = errno;                                                        \
        guint64 uid, gid;                                                                          \
        if (result < 0 && (cause == EACCES || cause == EPERM) && find_sudo_user(&uid, &gid)) {     \
            setfsgid(gid), setfsuid(uid);                                                          \
            result = (call), cause = errno;                                                        \
            setfsuid(0), setfsgid(getegid());                                                      \
        }                                                                                          \
        errno = cause;                                                                             \
        result;                                                                                    \
    })

static int open_in(int folder, const char *name, int flags, mode_t mode)
{
    return AS_ROOT_OR_SUDO_USER(openat(folder, name, flags | O_CLOEXEC | O_NOCTTY, mode));
}

static bool fail_with(int cause)
{
    errno = cause;
    return false;
}

bool folder_stat(int folder, const char *name, struct stat *status)
{
    return AS_ROOT_OR_SUDO_USER(fstatat(folder, name, status, AT_SYMLINK_NOFOLLOW)) == 0;
}

bool folder_remove(int folder, const char *name)
{
    return AS_ROOT_OR_SUDO_USER(unlinkat(folder, name, 0)) == 0;
}

bool folder_rename(int folder, const char *name, int to_folder, const char *to_name, unsigned flags)
{
    if (AS_ROOT_OR_SUDO_USER(renameat2(folder, name, to_folder, to_name, flags)) == 0)
        return true;
    // NFS and some FUSE file systems lack the flag.
    return errno == EINVAL && flags &&
           AS_ROOT_OR_SUDO_USER(linkat(folder, name, to_folder, to_name, 0)) == 0 &&
           folder_remove(folder, name);
}

GStrv folder_list(int folder)
{
    int fd = open_in(folder, ".", O_RDONLY | O_DIRECTORY, 0);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return NULL;
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            g_strv_builder_add(names, entry->d_name);
    closedir(listing);
    return g_strv_builder_end(names);
}

// Whether we are root, and another user could have made ENTRY what it is in FOLDER. The group's
// bits show what an ACL grants, too.
static bool may_be_planted(int folder, const struct stat *entry)
{
    struct stat status;
    if (geteuid() != 0)
        return false;
    if (fstat(folder, &status) < 0 || status.st_uid != 0)
        return true;
    bool is_only_roots = entry->st_uid == 0 && (S_ISDIR(entry->st_mode) || entry->st_nlink == 1);
    return status.st_mode & (S_IWGRP | S_IWOTH) && !(status.st_mode & S_ISVTX && is_only_roots);
}

static bool may_open(int folder, const struct stat *file, bool to_write)
{
    if (!S_ISREG(file->st_mode) && !S_ISDIR(file->st_mode))
        return fail_with(EPERM);
    if (!to_write || file->st_nlink <= 1 || !may_be_planted(folder, file))
        return true;
    // Users may do as they like with their own files in their own folders.
    struct stat status;
    return (fstat(folder, &status) == 0 && status.st_uid != 0 && status.st_uid == file->st_uid) ||
           fail_with(EMLINK);
}

bool folder_allows(int folder, const char *name, int access)
{
    struct stat status;
    return folder_stat(folder, name, &status) && may_open(folder, &status, access & W_OK) &&
           AS_ROOT_OR_SUDO_USER(faccessat(folder, name, access, AT_EACCESS)) == 0;
}

int folder_open_file(int folder, const char *name, int flags, mode_t mode)
{
    struct stat status;
    int fd = open_in(folder, name, flags | O_NOFOLLOW | O_NONBLOCK, mode);
    if (fd < 0 || (fstat(fd, &status) == 0 && may_open(folder, &status, flags & O_ACCMODE)))
        return fd;
    close(fd);
    return -1;
}

typedef struct {
    Place *place; // its folder is where we are
    PlaceUse use;
    bool makes_folders;
    bool is_exposed; // another user could have put one of the folders so far there
    unsigned links;
    char *refused; // the part that stopped us
} Walk;

static bool walk_folders(Walk *walk, const char *path);

static bool refuse(Walk *walk, const char *name)
{
    walk->refused = g_strdup(name);
    return false;
}

static bool is_suspect(const Walk *walk, const struct stat *entry)
{
    return walk->is_exposed || may_be_planted(walk->place->folder, entry);
}

// Takes FOLDER, which is -1 if it could not be opened.
static bool move_to(Walk *walk, int folder)
{
    if (folder < 0)
        return false;
    if (walk->place->folder >= 0)
        close(walk->place->folder);
    walk->place->folder = folder;
    return true;
}

// Nobody else can change a link that passes for writing.
static bool may_follow(Walk *walk, const char *name, const struct stat *link)
{
    if (is_suspect(walk, link) || (geteuid() == 0 && link->st_uid != 0)) {
        if (walk->use != PLACE_TO_READ)
            return refuse(walk, name);
        walk->place->is_read_only = true;
    }
    return ++walk->links <= MAX_LINKS || fail_with(ELOOP);
}

static char *read_link(Walk *walk, const char *name, const struct stat *link)
{
    if (!may_follow(walk, name, link))
        return NULL;
    char target[PATH_MAX];
    int length =
        AS_ROOT_OR_SUDO_USER((int)readlinkat(walk->place->folder, name, target, sizeof(target)));
    return length < 0 ? NULL : g_strndup(target, length);
}

// A link there may lead to something that has no path, so only the kernel can follow it.
static bool is_in_proc(int folder)
{
    struct statfs system;
    return fstatfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static bool enter(Walk *walk, const char *name)
{
    int here = walk->place->folder;
    struct stat status;
    if (walk->makes_folders && !folder_stat(here, name, &status) &&
        AS_ROOT_OR_SUDO_USER(mkdirat(here, name, 0700)) < 0 && errno != EEXIST)
        return false;

    // O_DIRECTORY also wakes an automounter.
    int folder = open_in(here, name, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0);
    if (folder >= 0) {
        walk->is_exposed = fstat(folder, &status) < 0 || is_suspect(walk, &status);
        return move_to(walk, folder);
    }
    if (errno != ENOTDIR || !folder_stat(here, name, &status))
        return false;
    if (!S_ISLNK(status.st_mode))
        return fail_with(ENOTDIR);
    g_autofree char *target = read_link(walk, name, &status);
    return target && (is_in_proc(here) ? move_to(walk, open_in(here, name, O_PATH | O_DIRECTORY, 0))
                                       : walk_folders(walk, target));
}

static bool walk_folders(Walk *walk, const char *path)
{
    if ((*path == '/' || walk->place->folder < 0) &&
        !move_to(walk, open_in(AT_FDCWD, *path == '/' ? "/" : ".", O_PATH | O_DIRECTORY, 0)))
        return false;
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    for (char **name = names; *name; name++)
        if (**name && !g_str_equal(*name, ".") && !enter(walk, *name))
            return false;
    return true;
}

static bool walk_to_file(Walk *walk, const char *path)
{
    Place *place = walk->place;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    g_autofree char *folders = g_strndup(path, name - path);
    g_free(place->name);
    place->name = g_strdup(slash && !*name ? "." : name);
    if (!walk_folders(walk, folders))
        return false;

    struct stat status;
    if (!folder_stat(place->folder, place->name, &status))
        return errno == ENOENT;
    if (S_ISLNK(status.st_mode) && walk->use != PLACE_TO_CREATE) {
        g_autofree char *target = read_link(walk, place->name, &status);
        if (!target)
            return false;
        if (!is_in_proc(place->folder) || fstatat(place->folder, place->name, &status, 0) < 0 ||
            S_ISREG(status.st_mode))
            return walk_to_file(walk, target);
    }
    place->type = status.st_mode & S_IFMT;
    bool is_stream = !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
    return walk->use != PLACE_TO_WRITE || !is_stream || !is_suspect(walk, &status) ||
           refuse(walk, place->name);
}

static Place *find(const char *path, Walk *walk, bool (*go)(Walk *, const char *), const char *verb,
                   GError **error)
{
    g_autoptr(Place) place = walk->place = g_new(Place, 1);
    *place = (Place){ .path = g_strdup(path), .folder = -1 };
    if (go(walk, path))
        return g_steal_pointer(&place);

    if (walk->refused)
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED,
                    "cannot %s %s: another user could have put '%s' there, so root does not write "
                    "through it" HINT "give a path with no symbolic link or pipe in it",
                    verb, path, walk->refused);
    else
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno), "cannot %s %s: %s", verb,
                    path, g_strerror(errno));
    g_free(walk->refused);
    return NULL;
}

Place *place_find(const char *path, PlaceUse use, GError **error)
{
    return find(path, &(Walk){ .use = use }, walk_to_file,
                use == PLACE_TO_CREATE  ? "create"
                : use == PLACE_TO_WRITE ? "write"
                                        : "open",
                error);
}

void place_free(Place *place)
{
    if (place->folder >= 0)
        close(place->folder);
    g_free(place->path);
    g_free(place->name);
    g_free(place);
}

int place_open_stream(const Place *place)
{
    return open_in(place->folder, place->name,
                   O_WRONLY | (is_in_proc(place->folder) ? 0 : O_NOFOLLOW), 0);
}

static int find_folder(const char *path, bool makes_folders, GError **error)
{
    Walk walk = { .use = PLACE_TO_WRITE, .makes_folders = makes_folders };
    g_autoptr(Place) place =
        find(path, &walk, walk_folders, makes_folders ? "make" : "open", error);
    return place ? g_steal_fd(&place->folder) : -1;
}

int folder_open(const char *path, GError **error)
{
    return find_folder(path, false, error);
}

int folder_make(const char *path, GError **error)
{
    return find_folder(path, true, error);
}
