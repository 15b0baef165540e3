// Reaches the files that we write by descriptors, so that no other user can steer root's writes.
//
// A path is walked one part at a time. Root follows a symbolic link only if no other user could
// have put it, or any folder before it, there. Files are then named within the folder that the walk
// ended in, whatever becomes of its path. Where root is refused, as in a home on NFS, we act as the
// user behind sudo.
//
// A refusal is a RECORDING_ERROR. Any other fault is a G_FILE_ERROR.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>

// These return a descriptor for the calls below, which the caller closes, or -1.
int folder_open(const char *path, GError **error);
int folder_make(const char *path, GError **error); // with its parents, mode 0700, if it is missing

// Where a path leads. The file need not exist.
typedef struct {
    char *path; // as it was given, for messages
    int folder;
    char *name;
    mode_t type;       // of what was there, as in S_IFREG, or 0
    bool is_read_only; // another user's link led here, so nothing here may be changed
} Place;

typedef enum {
    PLACE_TO_CREATE, // a link at the path's end is not followed
    PLACE_TO_WRITE,  // refuses a pipe or device that another user could have put there, too
    PLACE_TO_READ,   // follows any link
} PlaceUse;

Place *place_find(const char *path, PlaceUse use, GError **error);
void place_free(Place *place);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Place, place_free)

// Opens, for writing, the pipe or device that PLACE_TO_WRITE found. Returns -1 and sets errno.
int place_open_stream(const Place *place);

// The rest set errno, and never follow a link at NAME.

// The names in the folder, or NULL.
GStrv folder_list(int folder);

// Opens a regular file, or the folder itself as ".". Root is refused with EMLINK if it would write
// through a hard link that another user could have made.
int folder_open_file(int folder, const char *name, int flags, mode_t mode);

// Whether folder_open_file() would allow ACCESS, as in R_OK | W_OK.
bool folder_allows(int folder, const char *name, int access);

bool folder_stat(int folder, const char *name, struct stat *status);
bool folder_remove(int folder, const char *name);

// FLAGS is 0 or RENAME_NOREPLACE.
bool folder_rename(int folder, const char *name, int to_folder, const char *to_name,
                   unsigned flags);

// Gives a file that we have just made to the user behind sudo, if there is one.
void file_give_to_sudo_user(int fd);
