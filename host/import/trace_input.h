// A file or a pipe that holds a trace, which may be compressed.
#pragma once

#include "base/byte_stream.h"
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

// For readers that take the bytes themselves. It lasts until trace_input_spool().
ByteStream *trace_input_stream(const TraceInput *input);

// 0 for a pipe or a compressed file, neither of which can go backwards.
uint64_t trace_input_size(const TraceInput *input);

// See byte_stream_peek().
Bytes trace_input_peek(TraceInput *input, size_t size);

// Both fail at the end.
bool trace_input_seek(TraceInput *input, uint64_t position);
bool trace_input_skip(TraceInput *input, uint64_t size);

// Reads SIZE bytes, or returns NULL if there are not so many.
GBytes *trace_input_read(TraceInput *input, uint64_t size);

// Fails if any read has. A compressed file that is cut or damaged only ends early.
bool trace_input_check(const TraceInput *input, GError **error);

// Goes on from a private copy in the folder for temporary files, which can be sought and changed.
// Nothing may have been skipped yet.
bool trace_input_spool(TraceInput *input, GError **error);

// For readers that do not peek.
void trace_input_show_progress(TraceInput *input, uint64_t position);
