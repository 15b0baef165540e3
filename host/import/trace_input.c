#include "host/import/trace_input.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct TraceInput {
    int fd;
    ByteStream *stream;
    uint64_t file_size; // 0 for a pipe
    uint64_t position;
    void (*show_progress)(const char *text);
    int64_t shown_us;
    uint64_t shown_bytes;
};

static void use_descriptor(TraceInput *input, int fd)
{
    struct stat status;
    input->fd = fd;
    input->stream = byte_stream_new(fd, STREAM_PEEK_BYTES, UINT64_MAX);
    input->file_size = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
}

TraceInput *trace_input_new(int fd, void (*show_progress)(const char *text))
{
    TraceInput *input = g_new0(TraceInput, 1);
    input->show_progress = show_progress;
    input->shown_us = g_get_monotonic_time();
    use_descriptor(input, fd);
    return input;
}

void trace_input_free(TraceInput *input)
{
    byte_stream_free(input->stream);
    close(input->fd);
    g_free(input);
}

TraceInput *trace_input_open_part(const TraceInput *folder, const char *name)
{
    // Opening a FIFO would wait for its writer.
    int fd = openat(folder->fd, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0)
        return NULL;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        return trace_input_new(fd, folder->show_progress);
    close(fd);
    errno = EINVAL;
    return NULL;
}

int trace_input_fd(const TraceInput *input)
{
    return input->fd;
}

uint64_t trace_input_position(const TraceInput *input)
{
    return input->position;
}

ByteStream *trace_input_stream(const TraceInput *input)
{
    return input->stream;
}

uint64_t trace_input_size(const TraceInput *input)
{
    return byte_stream_is_compressed(input->stream) ? 0 : input->file_size;
}

void trace_input_show_progress(TraceInput *input, uint64_t position)
{
    enum {
        PERIOD_US = 200000
    };
    if (!input->show_progress || position == input->shown_bytes)
        return;
    input->shown_bytes = position;
    if (g_get_monotonic_time() - input->shown_us < PERIOD_US)
        return;
    input->shown_us = g_get_monotonic_time();
    g_autofree char *done = g_format_size(position);
    g_autofree char *all = g_format_size(input->file_size);
    g_autofree char *text =
        g_strconcat("Importing: ", done, input->file_size ? " of " : NULL, all, NULL);
    input->show_progress(text);
}

Bytes trace_input_peek(TraceInput *input, size_t size)
{
    Bytes next = { 0 };
    next.at = byte_stream_peek(input->stream, size, &next.left);
    trace_input_show_progress(input, byte_stream_bytes_read(input->stream));
    return next;
}

bool trace_input_seek(TraceInput *input, uint64_t position)
{
    if (position > input->file_size || !byte_stream_seek(input->stream, position))
        return false;
    input->position = position;
    return true;
}

// Moves past SIZE bytes, and appends them to COPY if there is one.
static bool advance(TraceInput *input, uint64_t size, GByteArray *copy)
{
    while (size) {
        Bytes next = trace_input_peek(input, 1);
        size_t step = MIN(size, next.left);
        if (!step)
            return false;
        if (copy)
            g_byte_array_append(copy, next.at, step);
        byte_stream_skip(input->stream, step);
        input->position += step;
        size -= step;
    }
    return true;
}

bool trace_input_skip(TraceInput *input, uint64_t size)
{
    return advance(input, size, NULL);
}

GBytes *trace_input_read(TraceInput *input, uint64_t size)
{
    enum {
        MAX_BYTES = 256 << 20
    };
    g_autoptr(GByteArray) copy = g_byte_array_sized_new(1);
    if (size > MAX_BYTES || !advance(input, size, copy))
        return NULL;
    return g_byte_array_free_to_bytes(g_steal_pointer(&copy));
}

bool trace_input_check(const TraceInput *input, GError **error)
{
    const GError *fault = byte_stream_fault(input->stream);
    if (!g_error_matches(fault, STREAM_ERROR, STREAM_ERROR_READ))
        return true;
    g_set_error_literal(error, IMPORT_ERROR, 0, fault->message);
    return false;
}

static int open_unnamed_file(void)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "virtprof-XXXXXX", NULL);
    int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0)
        g_unlink(path);
    return fd;
}

static bool is_one_byte_repeated(Bytes piece)
{
    return memcmp(piece.at, piece.at + 1, piece.left - 1) == 0;
}

// No trace has a long run of one byte, so the copy ends at one, and is read as a file that is cut.
static bool write_copy(TraceInput *input, int copy)
{
    enum {
        MAX_RUN_BYTES = 16 << 20
    };
    size_t run_bytes = 0;
    for (Bytes piece; run_bytes < MAX_RUN_BYTES && (piece = trace_input_peek(input, 1)).left;) {
        run_bytes = is_one_byte_repeated(piece) ? run_bytes + piece.left : 0;
        if (!write_all(copy, piece.at, piece.left))
            return false;
        byte_stream_skip(input->stream, piece.left);
    }
    return true;
}

bool trace_input_spool(TraceInput *input, GError **error)
{
    if (trace_input_size(input))
        trace_input_seek(input, 0);
    int copy = open_unnamed_file();
    bool is_written = copy >= 0 && write_copy(input, copy);
    if (!is_written)
        g_set_error(error, IMPORT_ERROR, 0,
                    "cannot make a temporary copy in %s: %s" HINT
                    "set TMPDIR to a folder with room",
                    g_get_tmp_dir(), g_strerror(errno));
    if (!is_written || !trace_input_check(input, error)) {
        close(copy);
        return false;
    }
    byte_stream_free(input->stream);
    close(input->fd);
    use_descriptor(input, copy);
    trace_input_seek(input, 0);
    return true;
}
