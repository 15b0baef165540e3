// A file or a pipe that holds a trace, read through a buffer.
#pragma once

#include "host/import/bytes.h"
#include "host/import/trace.h"

typedef struct TraceInput TraceInput;

// Takes over FD. SHOW_PROGRESS may be NULL.
TraceInput *trace_input_new(int fd, void (*show_progress)(const char *text));
void trace_input_free(TraceInput *input);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TraceInput, trace_input_free)

// For an input that is a folder: one of its regular files. Without one it leaves errno set.
TraceInput *trace_input_open_part(const TraceInput *folder, const char *name);

int trace_input_fd(const TraceInput *input);
uint64_t trace_input_position(const TraceInput *input);

// 0 for a pipe.
uint64_t trace_input_size(const TraceInput *input);

enum {
    TRACE_INPUT_PEEK_BYTES = 256 * 1024
};

// The next SIZE bytes or more, up to TRACE_INPUT_PEEK_BYTES; fewer only at the end or at a fault.
// They last until the next peek.
Bytes trace_input_peek(TraceInput *input, size_t size);

// Both fail at the end. Only a file can go backwards.
bool trace_input_seek(TraceInput *input, uint64_t position);
bool trace_input_skip(TraceInput *input, uint64_t size);

// Reads SIZE bytes, or returns NULL if there are not so many.
GBytes *trace_input_read(TraceInput *input, uint64_t size);

// Fails if any read has met a fault.
bool trace_input_check(const TraceInput *input, GError **error);

// Goes on from a private copy in the folder for temporary files, which can be sought and changed.
// Nothing may have been skipped yet.
bool trace_input_spool(TraceInput *input, GError **error);

// The same, for a file that is compressed with gzip. A cut one gives what it holds.
bool trace_input_gunzip(TraceInput *input, GError **error);

// For readers that take the descriptor and read it themselves.
void trace_input_show_progress(TraceInput *input, uint64_t position);
