// Splits a stream into lines, which may end with LF, CRLF or CR. The text is UTF-8, unless a
// byte-order mark says that it is UTF-16 or UTF-32. Memory does not grow with its length.
#pragma once

#include "symbols/error.h"

#include "base/byte_stream.h"

enum {
    TEXT_LINE_MAX = 65536,
    TEXT_ENDLESS_LINE = 1 << 20, // past this, the reading fails with SYMBOLS_ERROR_LIMIT
};

typedef struct TextFile TextFile;

// STREAM and NAME, which is for messages, stay the caller's.
TextFile *text_file_new(ByteStream *stream, const char *name);
void text_file_free(TextFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TextFile, text_file_free)

typedef struct {
    char *text; // without its ending; the caller may change it, and it lasts until the next line
    size_t length;
    bool is_cut; // it had no ending, or was longer than TEXT_LINE_MAX and lost the rest
} TextLine;

// At the end it returns false; at a fault it sets ERROR too.
bool text_file_next(TextFile *file, TextLine *line, GError **error);
