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

// Where the value of the line "KEY: value" or "KEY value" starts in TEXT, or NULL.
const char *kernel_text_find(const char *text, const char *key);

// Orders a GArray of pid_t.
int pid_compare(const void *a, const void *b);
