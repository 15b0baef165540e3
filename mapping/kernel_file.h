// Reads the kernel's own files: those of /proc, /sys and cgroups. For a tenant's, see root.h.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// Reads as much of a file as fits in BUFFER, with one read, and ends it with a NUL.
bool kernel_file_peek(char *buffer, size_t size, const char *path_format, ...) G_GNUC_PRINTF(3, 4);

// Reads a whole file, of up to 16 MiB, and adds a NUL. It gives NULL on failure. SIZE may be NULL.
char *kernel_file_read(size_t *size, const char *path_format, ...) G_GNUC_PRINTF(2, 3);

// The number that a file starts with, or FALLBACK.
int64_t kernel_file_number(int64_t fallback, const char *path_format, ...) G_GNUC_PRINTF(2, 3);

// The ids (pid_t) that a file lists, or that name a directory's entries, in rising order.
GArray *kernel_file_ids(const char *path_format, ...) G_GNUC_PRINTF(1, 2);
GArray *kernel_directory_ids(const char *path_format, ...) G_GNUC_PRINTF(1, 2);

// A read-only mount that is attached nowhere, and so ends with this descriptor; or -1, with errno
// set. OPTIONS, if any, are keys and values up to a NULL.
int kernel_mount_detached(const char *type, const char *const *options);

// What follows PREFIX in one of some strings that each end with a NUL, as in a uevent; or NULL.
const char *kernel_strings_find(const char *strings, size_t size, const char *prefix);

// The number in a name of the form PREFIX, digits, SUFFIX; or -1. With no SUFFIX, any will do.
int kernel_name_number(const char *name, const char *prefix, const char *suffix);

// Where the value of the line "KEY: value" or "KEY value" starts in TEXT, or NULL.
const char *kernel_text_find(const char *text, const char *key);

// Orders a GArray of pid_t.
int pid_compare(const void *a, const void *b);
