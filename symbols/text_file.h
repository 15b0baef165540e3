// Streams the lines of a text file, however it was saved: plain, gzip or xz; UTF-8, UTF-16 or
// UTF-32, with or without a byte-order mark; with LF, CRLF or CR. Memory does not grow with its
// length.
#pragma once

#include "symbols/error.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    TEXT_LINE_MAX = 65536,
    TEXT_ENDLESS_LINE = 1 << 20, // past this, the reading fails with SYMBOLS_ERROR_LIMIT
};

typedef struct TextFile TextFile;

// Reads from FD, which stays the caller's and may be a pipe. HEAD is what the caller has already
// read from it, if anything; with an FD of -1 it is the whole file. NAME is for messages.
TextFile *text_file_new(int fd, const char *name, const void *head, size_t head_size);
void text_file_free(TextFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TextFile, text_file_free)

// Reads no more than a page at once: larger reads of a guest's /proc over sshfs take quadratic
// time.
void text_file_read_by_page(TextFile *file);

// Fails with SYMBOLS_ERROR_LIMIT once more than this has been read or unpacked.
void text_file_set_limit(TextFile *file, uint64_t bytes);

// The first unpacked bytes, 512 or more unless the file is shorter, by which to tell its kind. Call
// it before the first line.
const uint8_t *text_file_peek(TextFile *file, size_t *size, GError **error);

typedef struct {
    char *text; // without its ending; the caller may change it, and it lasts until the next line
    size_t length;
    bool is_cut; // it had no ending, or was longer than TEXT_LINE_MAX and lost the rest
} TextLine;

// At the end it returns false; at a fault it sets ERROR too.
bool text_file_next(TextFile *file, TextLine *line, GError **error);

// The bytes taken from the descriptor, for showing progress.
uint64_t text_file_position(const TextFile *file);
