#include "host/guests/steal/stream.h"

#include "guest/wire.h"

#include <errno.h>
#include <glib-unix.h>
#include <unistd.h>

enum {
    BYTES_AN_INTERVAL = 4 * WIRE_MAX_LINE,
    READS_AN_INTERVAL = 256,
    READINGS_AN_INTERVAL = 16,
};

struct HelperStream {
    int fd; // -1 once closed
    guint watch;
    HelperReadingFunc *on_reading;
    void *data;
    GString *line; // so far; what is past the limit is cut from its start
    int64_t bytes_left;
    int reads_left;
    int readings_left;
    int64_t dropped;
};

// A reading is large, and only the main context's thread parses.
static Reading reading;

static void take_line(HelperStream *stream, const char *line)
{
    if (stream->readings_left > 0 && wire_parse(line, &reading)) {
        stream->readings_left--;
        stream->on_reading(&reading, stream->data);
    } else {
        stream->dropped++;
    }
}

static void take_bytes(HelperStream *stream, const char *bytes, size_t size)
{
    GString *line = stream->line;
    for (const char *newline; (newline = memchr(bytes, '\n', size));) {
        g_string_append_len(line, bytes, newline - bytes);
        take_line(stream, line->str);
        g_string_truncate(line, 0);
        size -= newline + 1 - bytes;
        bytes = newline + 1;
    }
    g_string_append_len(line, bytes, (gssize)size);
    if (line->len > WIRE_MAX_LINE)
        g_string_erase(line, 0, (gssize)(line->len - WIRE_MAX_LINE));
}

static gboolean on_readable(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    HelperStream *stream = data;
    char bytes[32 * 1024];
    ssize_t size = read(fd, bytes, sizeof bytes);
    if (size > 0) {
        take_bytes(stream, bytes, size);
        stream->bytes_left -= size;
    } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
        close(fd);
        stream->fd = -1;
    }
    if (stream->fd >= 0 && stream->bytes_left > 0 && --stream->reads_left > 0)
        return G_SOURCE_CONTINUE;
    stream->watch = 0;
    return G_SOURCE_REMOVE;
}

HelperStream *helper_stream_new(int fd, HelperReadingFunc *on_reading, void *data)
{
    HelperStream *stream = g_new(HelperStream, 1);
    *stream = (HelperStream){ .fd = fd, .on_reading = on_reading, .data = data };
    stream->line = g_string_new(NULL);
    g_unix_set_fd_nonblocking(fd, true, NULL);
    helper_stream_renew(stream);
    return stream;
}

void helper_stream_free(HelperStream *stream)
{
    if (!stream)
        return;
    g_clear_handle_id(&stream->watch, g_source_remove);
    if (stream->fd >= 0)
        close(stream->fd);
    g_string_free(stream->line, true);
    g_free(stream);
}

bool helper_stream_renew(HelperStream *stream)
{
    stream->bytes_left = BYTES_AN_INTERVAL;
    stream->reads_left = READS_AN_INTERVAL;
    stream->readings_left = READINGS_AN_INTERVAL;
    if (stream->fd >= 0 && !stream->watch)
        stream->watch = g_unix_fd_add(stream->fd, G_IO_IN, on_readable, stream);
    return stream->fd >= 0;
}

int64_t helper_stream_take_dropped(HelperStream *stream)
{
    int64_t dropped = stream->dropped;
    stream->dropped = 0;
    return dropped;
}
