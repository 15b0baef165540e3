#include "base/byte_stream.h"

#include "base/hint.h"

#include <errno.h>
#include <lzma.h>
#include <poll.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

enum {
    MAGIC_BYTES = 6,
    XZ_MEMORY_BYTES = 80 << 20, // enough for xz -9; zstd's own limit is 128 MiB
};

typedef enum {
    STEP_MORE,
    STEP_MAY_END, // the data is whole if the file ends here
    STEP_DAMAGED,
} Step;

// The bytes from START to END have yet to be taken.
typedef struct {
    uint8_t *bytes;
    size_t start, end;
} Buffer;

// Decompresses some of IN, to the end of OUT.
typedef Step StepFunc(ByteStream *stream, Buffer *in, Buffer *out);

struct ByteStream {
    int fd; // -1 for memory
    const uint8_t *memory;
    size_t memory_size;
    size_t read_size;
    uint64_t limit;
    uint64_t bytes_read;
    uint64_t bytes_made;
    bool has_begun;
    bool is_drained;
    GError *fault;
    Buffer plain;

    // For compressed data only.
    Buffer packed;
    StepFunc *step;
    Step last_step;
    z_stream gzip;
    lzma_stream xz;
    ZSTD_DStream *zstd;
};

ByteStream *byte_stream_new(int fd, size_t read_size, uint64_t limit)
{
    ByteStream stream = { fd, .read_size = read_size, limit,
                          .plain.bytes = g_malloc(STREAM_PEEK_BYTES) };
    return g_memdup2(&stream, sizeof stream);
}

ByteStream *byte_stream_new_in_memory(const void *bytes, size_t size, uint64_t limit)
{
    ByteStream *stream = byte_stream_new(-1, STREAM_PEEK_BYTES, limit);
    stream->memory = bytes;
    stream->memory_size = size;
    return stream;
}

void byte_stream_free(ByteStream *stream)
{
    inflateEnd(&stream->gzip);
    lzma_end(&stream->xz);
    ZSTD_freeDStream(stream->zstd);
    g_clear_error(&stream->fault);
    g_free(stream->packed.bytes);
    g_free(stream->plain.bytes);
    g_free(stream);
}

static Step step_gzip(ByteStream *stream, Buffer *in, Buffer *out)
{
    z_stream *gzip = &stream->gzip;
    if (!gzip->state && inflateInit2(gzip, MAX_WBITS + 16) != Z_OK)
        return STEP_DAMAGED;
    if (stream->last_step == STEP_MAY_END) {
        // Padding or another member may follow.
        while (in->start < in->end && in->bytes[in->start] == 0)
            in->start++;
        if (in->start == in->end)
            return STEP_MAY_END;
        inflateReset(gzip);
    }
    gzip->next_in = in->bytes + in->start;
    gzip->avail_in = in->end - in->start;
    gzip->next_out = out->bytes + out->end;
    gzip->avail_out = STREAM_PEEK_BYTES - out->end;
    int result = inflate(gzip, Z_NO_FLUSH);
    in->start = in->end - gzip->avail_in;
    out->end = STREAM_PEEK_BYTES - gzip->avail_out;
    if (result == Z_STREAM_END)
        return STEP_MAY_END;
    return result == Z_OK || result == Z_BUF_ERROR ? STEP_MORE : STEP_DAMAGED;
}

static Step step_xz(ByteStream *stream, Buffer *in, Buffer *out)
{
    lzma_stream *xz = &stream->xz;
    if (!xz->internal && lzma_stream_decoder(xz, XZ_MEMORY_BYTES, LZMA_CONCATENATED) != LZMA_OK)
        return STEP_DAMAGED;
    xz->next_in = in->bytes + in->start;
    xz->avail_in = in->end - in->start;
    xz->next_out = out->bytes + out->end;
    xz->avail_out = STREAM_PEEK_BYTES - out->end;
    lzma_ret result = lzma_code(xz, stream->is_drained ? LZMA_FINISH : LZMA_RUN);
    in->start = in->end - xz->avail_in;
    out->end = STREAM_PEEK_BYTES - xz->avail_out;
    if (result == LZMA_STREAM_END)
        return STEP_MAY_END;
    return result == LZMA_OK || result == LZMA_BUF_ERROR ? STEP_MORE : STEP_DAMAGED;
}

static Step step_zstd(ByteStream *stream, Buffer *in, Buffer *out)
{
    if (!stream->zstd && !(stream->zstd = ZSTD_createDStream()))
        return STEP_DAMAGED;
    ZSTD_inBuffer source = { in->bytes, in->end, in->start };
    ZSTD_outBuffer target = { out->bytes, STREAM_PEEK_BYTES, out->end };
    size_t result = ZSTD_decompressStream(stream->zstd, &target, &source);
    in->start = source.pos;
    out->end = target.pos;
    if (ZSTD_isError(result))
        return STEP_DAMAGED;
    return result ? STEP_MORE : STEP_MAY_END;
}

static const struct {
    const char *magic;
    StepFunc *step;
} formats[] = {
    { "\x1f\x8b", step_gzip },
    { "\3757zXZ", step_xz },
    { "\x28\xb5\x2f\xfd", step_zstd },
    { "\x50\x2a\x4d\x18", step_zstd }, // pzstd starts with a frame that is to be skipped
};

static void check_limit(ByteStream *stream, uint64_t size)
{
    if (size <= stream->limit || stream->fault)
        return;
    g_autofree char *limit = g_format_size_full(stream->limit, G_FORMAT_SIZE_IEC_UNITS);
    g_set_error(&stream->fault, STREAM_ERROR, STREAM_ERROR_LIMIT, "larger than the limit of %s",
                limit);
}

// Adds to BUFFER, which has room. Returns false at the end or at a fault.
static bool read_more(ByteStream *stream, Buffer *buffer)
{
    if (stream->is_drained || stream->fault)
        return false;
    uint8_t *room = buffer->bytes + buffer->end;
    size_t size = MIN(STREAM_PEEK_BYTES - buffer->end, stream->read_size);
    ssize_t count = (ssize_t)MIN(size, stream->memory_size - stream->bytes_read);
    if (stream->fd >= 0)
        count = TEMP_FAILURE_RETRY(read(stream->fd, room, size));
    else if (count)
        memcpy(room, stream->memory + stream->bytes_read, count);
    if (count < 0) {
        g_set_error_literal(&stream->fault, STREAM_ERROR, STREAM_ERROR_READ, g_strerror(errno));
        return false;
    }
    buffer->end += count;
    stream->is_drained = count == 0;
    check_limit(stream, stream->bytes_read += count);
    return count;
}

static bool decompress_more(ByteStream *stream)
{
    Buffer *in = &stream->packed, *out = &stream->plain;
    size_t old_end = out->end;
    while (out->end == old_end && !stream->fault) {
        if (in->start == in->end)
            in->start = in->end = 0;
        bool has_input = in->end || read_more(stream, in);
        if (stream->fault || (!has_input && stream->last_step == STEP_MAY_END))
            break;
        stream->last_step = stream->step(stream, in, out);
        bool is_cut = stream->last_step == STEP_MORE && !has_input && out->end == old_end;
        if (is_cut || stream->last_step == STEP_DAMAGED)
            g_set_error(&stream->fault, STREAM_ERROR,
                        is_cut ? STREAM_ERROR_CUT : STREAM_ERROR_DAMAGED,
                        "the compressed data %s" HINT "copy the file again",
                        is_cut ? "ends early" : "is damaged");
    }
    check_limit(stream, stream->bytes_made += out->end - old_end);
    return out->end > old_end;
}

static void begin(ByteStream *stream)
{
    Buffer *head = &stream->plain;
    stream->has_begun = true;
    while (head->end < MAGIC_BYTES && read_more(stream, head))
        continue;
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        size_t size = strlen(formats[i].magic);
        if (head->end >= size && memcmp(head->bytes, formats[i].magic, size) == 0) {
            stream->step = formats[i].step;
            stream->packed = *head;
            stream->plain = (Buffer){ g_malloc(STREAM_PEEK_BYTES) };
        }
    }
}

const uint8_t *byte_stream_peek(ByteStream *stream, size_t wanted, size_t *size)
{
    Buffer *plain = &stream->plain;
    if (!stream->has_begun)
        begin(stream);
    if (plain->end - plain->start < wanted) {
        memmove(plain->bytes, plain->bytes + plain->start, plain->end -= plain->start);
        plain->start = 0;
        while (plain->end < MIN(wanted, STREAM_PEEK_BYTES) &&
               (stream->step ? decompress_more(stream) : read_more(stream, plain)))
            continue;
    }
    *size = plain->end - plain->start;
    return plain->bytes + plain->start;
}

void byte_stream_skip(ByteStream *stream, size_t size)
{
    stream->plain.start += size;
}

bool byte_stream_seek(ByteStream *stream, uint64_t position)
{
    if (stream->step || lseek(stream->fd, (off_t)position, SEEK_SET) < 0)
        return false;
    stream->plain.start = stream->plain.end = 0;
    stream->bytes_read = position;
    stream->has_begun = true;
    stream->is_drained = false;
    return true;
}

const GError *byte_stream_fault(const ByteStream *stream)
{
    return stream->fault;
}

bool byte_stream_is_compressed(const ByteStream *stream)
{
    return stream->step;
}

uint64_t byte_stream_bytes_read(const ByteStream *stream)
{
    return stream->bytes_read;
}

bool write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));
        if (count >= 0)
            done += count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){ fd, POLLOUT }, 1, -1);
        else
            return false;
    }
    return true;
}
