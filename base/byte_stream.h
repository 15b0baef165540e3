// Reads a file, a pipe or some memory through a buffer, and decompresses it if it starts like gzip,
// xz or zstd. Its errors leave out the name of the file.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define STREAM_ERROR (g_quark_from_static_string("virtprof-stream"))

enum {
    STREAM_ERROR_READ,
    STREAM_ERROR_LIMIT,
    STREAM_ERROR_DAMAGED,
    STREAM_ERROR_CUT, // compressed data ends early; what came before it was good
};

enum {
    STREAM_PEEK_BYTES = 256 * 1024
};

typedef struct ByteStream ByteStream;

// FD and BYTES stay the caller's. It reads no more than READ_SIZE at once, and fails once it has
// read or decompressed more than LIMIT.
ByteStream *byte_stream_new(int fd, size_t read_size, uint64_t limit);
ByteStream *byte_stream_new_in_memory(const void *bytes, size_t size, uint64_t limit);
void byte_stream_free(ByteStream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ByteStream, byte_stream_free)

// The next WANTED bytes or more, up to STREAM_PEEK_BYTES; fewer only at the end or before a fault.
// They last until the next peek.
const uint8_t *byte_stream_peek(ByteStream *stream, size_t wanted, size_t *size);

// Moves past SIZE of the bytes that the last peek gave.
void byte_stream_skip(ByteStream *stream, size_t size);

// For a file that is not compressed.
bool byte_stream_seek(ByteStream *stream, uint64_t position);

// Why no more bytes will come, or NULL.
const GError *byte_stream_fault(const ByteStream *stream);

// It is known after the first peek.
bool byte_stream_is_compressed(const ByteStream *stream);

// How much has been read, before decompression.
uint64_t byte_stream_bytes_read(const ByteStream *stream);

// Writes all the bytes, even where FD does not block. On failure it leaves errno set.
bool write_all(int fd, const void *bytes, size_t size);
