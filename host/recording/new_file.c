#include "host/recording/new_file.h"

#include "host/recording/error.h"
#include "host/recording/vfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define NAME_ANOTHER HINT "name a file in a folder that you can write to, with -o"

// The writer locks the byte after SQLite's own, in the page that SQLite keeps empty for locks. On
// NFS and SMB, flock() would lock every byte, and so shut SQLite out.
static const struct flock writing_lock = { .l_type = F_WRLCK, .l_start = 0x40000200, .l_len = 1 };

static const char *const side_suffixes[] = { SIDE_FILE_SUFFIXES };

static bool fail(GError **error, const char *action, const char *path)
{
    g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED, "cannot %s %s: %s" NAME_ANOTHER,
                action, path, g_strerror(errno));
    return false;
}

static Place *find(const char *path, GError **error)
{
    g_autoptr(GError) fault = NULL;
    Place *place = place_find(path, PLACE_TO_CREATE, &fault);
    if (!place)
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED, "%s%s", fault->message,
                    fault->domain == G_FILE_ERROR ? NAME_ANOTHER : "");
    return place;
}

static void remove_side_files(int folder, const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(side_suffixes); i++) {
        g_autofree char *side = g_strconcat(name, side_suffixes[i], NULL);
        folder_remove(folder, side);
    }
}

static void remove_recording(const Place *place)
{
    folder_remove(place->folder, place->name);
    remove_side_files(place->folder, place->name);
}

static bool move_recording(int folder, const char *name, int to_folder, const char *to_name,
                           unsigned flags)
{
    if (!folder_rename(folder, name, to_folder, to_name, flags))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(side_suffixes); i++) {
        g_autofree char *side = g_strconcat(name, side_suffixes[i], NULL);
        g_autofree char *to_side = g_strconcat(to_name, side_suffixes[i], NULL);
        folder_rename(folder, side, to_folder, to_side, 0);
    }
    return true;
}

static bool is_being_written(const Place *place)
{
    int fd = folder_open_file(place->folder, place->name, O_RDONLY, 0);
    if (fd < 0)
        return false;
    struct flock lock = writing_lock;
    bool is_locked = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK;
    close(fd);
    return is_locked;
}

static bool make_way(NewFile *file, GError **error)
{
    const Place *place = file->place;
    if (!place->type)
        return true;

    const char *obstacle = S_ISLNK(place->type)      ? "is a symbolic link, not a regular file"
                           : !S_ISREG(place->type)   ? "is not a regular file"
                           : is_being_written(place) ? "is being written by another virtprof"
                                                     : NULL;
    if (obstacle) {
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED,
                    "%s %s" HINT "name another file with -o", place->path, obstacle);
        return false;
    }

    for (unsigned number = 1;; number++) {
        g_autofree char *unused = g_strdup_printf("%s.%u", place->name, number);
        if (move_recording(place->folder, place->name, place->folder, unused, RENAME_NOREPLACE)) {
            file->moved_to = g_strdup_printf("%s.%u", place->path, number);
            return true;
        }
        if (errno != EEXIST)
            return fail(error, "set aside the earlier", place->path);
    }
}

static void put_back_earlier(const NewFile *file)
{
    if (!file->moved_to)
        return;
    g_autofree char *name = g_path_get_basename(file->moved_to);
    move_recording(file->place->folder, name, file->place->folder, file->place->name,
                   RENAME_NOREPLACE);
}

// Takes PLACE.
static NewFile *create(Place *place, GError **error)
{
    g_autoptr(NewFile) file = g_new(NewFile, 1);
    *file = (NewFile){ .place = place, .path = place->path, .fd = -1 };
    if (!make_way(file, error))
        return NULL;

    file->fd = folder_open_file(place->folder, place->name, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (file->fd < 0) {
        fail(error, "create", place->path);
        put_back_earlier(file);
        return NULL;
    }
    fcntl(file->fd, F_OFD_SETLK, &writing_lock);
    file_give_to_sudo_user(file->fd);
    return g_steal_pointer(&file);
}

NewFile *new_file_create(const char *path, GError **error)
{
    Place *place = find(path, error);
    return place ? create(place, error) : NULL;
}

void new_file_free(NewFile *file)
{
    if (file->fd >= 0)
        close(file->fd);
    place_free(file->place);
    g_free(file->moved_to);
    g_free(file);
}

void new_file_discard(NewFile *file)
{
    remove_recording(file->place);
    put_back_earlier(file);
}

NewFile *new_file_create_spare(const char *path, GError **error)
{
    g_autofree char *spare = g_strconcat(path, ".new", NULL);
    Place *place = find(spare, error);
    if (!place)
        return NULL;
    remove_recording(place);
    place->type = 0;
    return create(place, error);
}

bool new_file_replace_at(const Place *from, const Place *to, GError **error)
{
    remove_side_files(to->folder, to->name);
    return move_recording(from->folder, from->name, to->folder, to->name, 0) ||
           fail(error, "replace", to->path);
}

bool new_file_replace(const char *from, const char *to, GError **error)
{
    g_autoptr(Place) source = find(from, error);
    g_autoptr(Place) target = source ? find(to, error) : NULL;
    return target && new_file_replace_at(source, target, error);
}

static bool sync_folder(int folder)
{
    int fd = folder_open_file(folder, ".", O_RDONLY, 0);
    bool is_synced = fd >= 0 && fsync(fd) == 0;
    if (fd >= 0)
        close(fd);
    return is_synced;
}

bool new_file_replace_durably(const NewFile *spare, const char *to, GError **error)
{
    if (fsync(spare->fd) < 0)
        return fail(error, "write", spare->path);
    return new_file_replace(spare->path, to, error) &&
           (sync_folder(spare->place->folder) || fail(error, "write", to));
}
