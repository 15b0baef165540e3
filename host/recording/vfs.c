// SQLite is given paths of the form PREFIX + descriptor + "/" + name, and its system calls are
// replaced by ones that understand them. Any other path is of a temporary file of its own.

#include "host/recording/vfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define PREFIX "/virtprof-folder-"
#define READ_ONLY_MARK "r"

typedef struct {
    int folder;
    const char *name;
    bool is_read_only;
} Entry;

static bool parse(const char *path, Entry *entry)
{
    if (!g_str_has_prefix(path, PREFIX))
        return false;
    char *rest;
    entry->folder = (int)strtol(path + strlen(PREFIX), &rest, 10);
    entry->is_read_only = g_str_has_prefix(rest, READ_ONLY_MARK);
    entry->name = strchr(rest, '/') ? strchr(rest, '/') + 1 : ".";
    return true;
}

static int fail_with(int cause)
{
    errno = cause;
    return -1;
}

// Whether ENTRY is a side file, and if so the status of its database.
static bool stat_database_of(const Entry *entry, struct stat *status)
{
    static const char *const suffixes[] = { SIDE_FILE_SUFFIXES };
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        if (!g_str_has_suffix(entry->name, suffixes[i]))
            continue;
        g_autofree char *name = g_strndup(entry->name, strlen(entry->name) - strlen(suffixes[i]));
        return folder_stat(entry->folder, name, status);
    }
    return false;
}

// A side file that root makes goes to the database's owner. One that is there already is never
// given away, and is refused if it is a third user's, who could read or forge the newest rows.
static int open_side_file(const Entry *entry, const struct stat *database, int flags, mode_t mode)
{
    int fd;
    if (flags & O_CREAT) {
        fd = folder_open_file(entry->folder, entry->name, flags | O_EXCL, mode);
        if (fd >= 0 && fchown(fd, database->st_uid, database->st_gid) < 0)
            g_debug("%s keeps its owner: %s", entry->name, g_strerror(errno));
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
    struct stat status;
    fd = folder_open_file(entry->folder, entry->name, flags & ~O_CREAT, 0);
    if (fd < 0 ||
        (fstat(fd, &status) == 0 && (status.st_uid == 0 || status.st_uid == database->st_uid)))
        return fd;
    close(fd);
    return fail_with(EPERM);
}

static int on_open(const char *path, int flags, int mode)
{
    Entry entry;
    struct stat database;
    if (!parse(path, &entry))
        return open(path, flags, mode);
    if (entry.is_read_only && flags & (O_ACCMODE | O_CREAT))
        return fail_with(EROFS);
    if (geteuid() == 0 && stat_database_of(&entry, &database))
        return open_side_file(&entry, &database, flags, mode);
    return folder_open_file(entry.folder, entry.name, flags, mode);
}

static int on_stat(const char *path, struct stat *status)
{
    Entry entry;
    if (!parse(path, &entry))
        return stat(path, status);
    return folder_stat(entry.folder, entry.name, status) ? 0 : -1;
}

static int on_unlink(const char *path)
{
    Entry entry;
    if (!parse(path, &entry))
        return unlink(path);
    if (entry.is_read_only)
        return fail_with(EROFS);
    return folder_remove(entry.folder, entry.name) ? 0 : -1;
}

// As root, SQLite would give away whatever it found under a side file's name.
static int on_fchown(G_GNUC_UNUSED int fd, G_GNUC_UNUSED uid_t uid, G_GNUC_UNUSED gid_t gid)
{
    return 0;
}

static sqlite3_vfs *unix_vfs;

// A journal can name any file as its super-journal, which SQLite would read and then remove.
static int open_unless_super_journal(G_GNUC_UNUSED sqlite3_vfs *vfs, const char *path,
                                     sqlite3_file *file, int flags, int *granted)
{
    if (flags & SQLITE_OPEN_SUPER_JOURNAL)
        return SQLITE_CANTOPEN;
    return unix_vfs->xOpen(unix_vfs, path, file, flags, granted);
}

static void *install(G_GNUC_UNUSED void *data)
{
    unix_vfs = sqlite3_vfs_find("unix");
    unix_vfs->xSetSystemCall(unix_vfs, "open", (sqlite3_syscall_ptr)on_open);
    unix_vfs->xSetSystemCall(unix_vfs, "stat", (sqlite3_syscall_ptr)on_stat);
    unix_vfs->xSetSystemCall(unix_vfs, "unlink", (sqlite3_syscall_ptr)on_unlink);
    unix_vfs->xSetSystemCall(unix_vfs, "fchown", (sqlite3_syscall_ptr)on_fchown);

    static sqlite3_vfs vfs;
    vfs = *unix_vfs;
    vfs.zName = "virtprof";
    vfs.xOpen = open_unless_super_journal;
    sqlite3_vfs_register(&vfs, false);
    return &vfs;
}

int vfs_open(const Place *place, const char *options, sqlite3 **database)
{
    static GOnce once = G_ONCE_INIT;
    const sqlite3_vfs *vfs = g_once(&once, install, NULL);
    g_autofree char *name = g_uri_escape_string(place->name, NULL, FALSE);
    g_autofree char *uri =
        g_strdup_printf("file:" PREFIX "%d%s/%s?%s", place->folder,
                        place->is_read_only ? READ_ONLY_MARK : "", name, options);
    return sqlite3_open_v2(
        uri, database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, vfs->zName);
}
