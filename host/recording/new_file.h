// Makes the file of a new recording without losing one that is in its way.
#pragma once

#include "host/recording/safe_path.h"

typedef struct {
    Place *place;
    const char *path; // the place's
    char *moved_to;   // where an earlier file went, or NULL
    int fd;           // locked, to show that the file is being written
} NewFile;

NewFile *new_file_create(const char *path, GError **error);

// Closing any descriptor of a file drops SQLite's locks on it, so close the database first.
void new_file_free(NewFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NewFile, new_file_free)

// Removes the file, and puts back the earlier one.
void new_file_discard(NewFile *file);

// An empty file beside PATH in which to prepare its replacement. One left by a crash is removed.
NewFile *new_file_create_spare(const char *path, GError **error);

// Moves a recording, with its journal, over whatever is at TO.
bool new_file_replace(const char *from, const char *to, GError **error);
bool new_file_replace_at(const Place *from, const Place *to, GError **error);

// The same for a closed database in SPARE, after which not even a loss of power brings back the
// old.
bool new_file_replace_durably(const NewFile *spare, const char *to, GError **error);
