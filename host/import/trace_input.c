#include "host/import/trace_input.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

struct TraceInput {
    int fd;
    uint64_t size;
    int fault; // an errno
    void (*show_progress)(const char *text);
    int64_t shown_us;
    uint64_t position; // in the file, of buffer[start]
    size_t start, end;
    uint8_t buffer[TRACE_INPUT_PEEK_BYTES];
};

static void use_descriptor(TraceInput *input, int fd)
{
    struct stat status;
    bool is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    input->fd = fd;
    input->size = is_file ? status.st_size : 0;
    input->position = input->start = input->end = 0;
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

uint64_t trace_input_size(const TraceInput *input)
{
    return input->size;
}

void trace_input_show_progress(TraceInput *input, uint64_t position)
{
    enum {
        PERIOD_US = 200000
    };
    if (!input->show_progress || g_get_monotonic_time() - input->shown_us < PERIOD_US)
        return;
    input->shown_us = g_get_monotonic_time();
    g_autofree char *done = g_format_size(position);
    g_autofree char *all = g_format_size(input->size);
    g_autofree char *text =
        g_strconcat("Importing: ", done, input->size ? " of " : NULL, all, NULL);
    input->show_progress(text);
}

static void fill(TraceInput *input, size_t size)
{
    memmove(input->buffer, input->buffer + input->start, input->end - input->start);
    input->end -= input->start;
    input->start = 0;
    while (input->end < MIN(size, sizeof input->buffer)) {
        ssize_t count = TEMP_FAILURE_RETRY(
            read(input->fd, input->buffer + input->end, sizeof input->buffer - input->end));
        if (count < 0)
            input->fault = errno;
        if (count <= 0)
            break;
        input->end += count;
    }
    trace_input_show_progress(input, input->position);
}

Bytes trace_input_peek(TraceInput *input, size_t size)
{
    if (input->end - input->start < size)
        fill(input, size);
    return (Bytes){ input->buffer + input->start, input->end - input->start };
}

bool trace_input_seek(TraceInput *input, uint64_t position)
{
    if (position > input->size || lseek(input->fd, (off_t)position, SEEK_SET) < 0)
        return false;
    input->position = position;
    input->start = input->end = 0;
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
        input->start += step;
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
    if (input->fault)
        g_set_error(error, IMPORT_ERROR, 0, "%s", g_strerror(input->fault));
    return !input->fault;
}

static int open_unnamed_file(void)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "virtprof-XXXXXX", NULL);
    int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0)
        g_unlink(path);
    return fd;
}

static bool write_all(int fd, Bytes bytes)
{
    while (bytes.left) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.at, bytes.left));
        if (count < 0)
            return false;
        bytes_take(&bytes, count);
    }
    return true;
}

// Takes the next piece of the copy from PACKED if there is one, and else from the input itself.
static Bytes next_piece(TraceInput *input, gzFile packed)
{
    if (packed) {
        int count = gzread(packed, input->buffer, sizeof input->buffer);
        return (Bytes){ input->buffer, MAX(count, 0) };
    }
    Bytes piece = trace_input_peek(input, 1);
    trace_input_skip(input, piece.left);
    return piece;
}

static bool is_one_byte_repeated(Bytes piece)
{
    return memcmp(piece.at, piece.at + 1, piece.left - 1) == 0;
}

// No trace has a long run of one byte, so the copy ends at one, and is read as a file that is cut.
static bool move_to_copy(TraceInput *input, gzFile packed, GError **error)
{
    enum {
        MAX_RUN_BYTES = 16 << 20
    };
    int copy = open_unnamed_file();
    bool is_written = copy >= 0;
    size_t run_bytes = 0;
    for (Bytes piece;
         is_written && run_bytes < MAX_RUN_BYTES && (piece = next_piece(input, packed)).left;) {
        run_bytes = is_one_byte_repeated(piece) ? run_bytes + piece.left : 0;
        is_written = write_all(copy, piece);
    }
    if (!is_written) {
        g_set_error(error, IMPORT_ERROR, 0,
                    "cannot make a temporary copy in %s: %s" HINT
                    "set TMPDIR to a folder with room",
                    g_get_tmp_dir(), g_strerror(errno));
        if (copy >= 0)
            close(copy);
        return false;
    }
    close(input->fd);
    use_descriptor(input, copy);
    trace_input_seek(input, 0);
    return trace_input_check(input, error);
}

bool trace_input_spool(TraceInput *input, GError **error)
{
    if (input->size)
        trace_input_seek(input, 0);
    return move_to_copy(input, NULL, error);
}

bool trace_input_gunzip(TraceInput *input, GError **error)
{
    trace_input_seek(input, 0);
    gzFile packed = gzdopen(fcntl(input->fd, F_DUPFD_CLOEXEC, 0), "rb");
    if (!packed) {
        g_set_error(error, IMPORT_ERROR, 0, "%s", g_strerror(errno));
        return false;
    }
    bool is_copied = move_to_copy(input, packed, error);
    gzclose(packed);
    return is_copied;
}
