// What tells one state of one file from any other, without reading it.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t device;
    uint64_t inode;
    int64_t size;
    int64_t changed_ns; // nobody can set this time back
} FileIdentity;

// All zero if the descriptor is bad.
FileIdentity file_identity_of(int fd);

// False for FUSE and the network, where a server may hang or lie.
bool file_is_local(int fd);

guint file_identity_hash(gconstpointer identity);
gboolean file_identity_equal(gconstpointer a, gconstpointer b);
