#include "symbols/unpacker.h"

#include <errno.h>
#include <lzma.h>
#include <stdbool.h>
#include <unistd.h>
#include <zlib.h>

enum {
    INPUT_BYTES = 65536,
    MAGIC_BYTES = 6,
    XZ_MEMORY_BYTES = 80 << 20, // enough for xz -9
};

typedef enum {
    STEP_MORE,
    STEP_MAY_END, // the data is whole if the file ends here
    STEP_DAMAGED,
} Step;

typedef struct {
    uint8_t *next;
    size_t left;
} Cursor;

typedef Step StepFunc(Unpacker *unpacker, Cursor *output);

struct Unpacker {
    int fd;
    const char *name;
    size_t read_size;
    uint64_t limit;
    uint64_t taken;
    uint64_t given;
    uint8_t *buffer;
    Cursor input;
    bool is_drained;
    StepFunc *step; // NULL until the first bytes are known
    Step last_step;
    z_stream gzip;
    lzma_stream xz;
};

Unpacker *unpacker_new(int fd, const char *name, const void *head, size_t head_size)
{
    Unpacker *unpacker = g_new(Unpacker, 1);
    uint8_t *buffer = g_malloc(head_size + INPUT_BYTES + MAGIC_BYTES);
    if (head_size)
        memcpy(buffer, head, head_size);
    *unpacker = (Unpacker){
        .fd = fd,
        .name = name,
        .read_size = INPUT_BYTES,
        .limit = UINT64_MAX,
        .taken = head_size,
        .buffer = buffer,
        .input = { buffer, head_size },
        .is_drained = fd < 0,
    };
    return unpacker;
}

void unpacker_free(Unpacker *unpacker)
{
    inflateEnd(&unpacker->gzip);
    lzma_end(&unpacker->xz);
    g_free(unpacker->buffer);
    g_free(unpacker);
}

void unpacker_set_read_size(Unpacker *unpacker, size_t bytes)
{
    unpacker->read_size = MIN(bytes, INPUT_BYTES);
}

void unpacker_set_limit(Unpacker *unpacker, uint64_t bytes)
{
    unpacker->limit = bytes;
}

uint64_t unpacker_position(const Unpacker *unpacker)
{
    return unpacker->taken;
}

static void advance(Cursor *cursor, size_t count)
{
    cursor->next += count;
    cursor->left -= count;
}

static Step step_plain(Unpacker *unpacker, Cursor *output)
{
    size_t count = MIN(unpacker->input.left, output->left);
    memcpy(output->next, unpacker->input.next, count);
    advance(&unpacker->input, count);
    advance(output, count);
    return STEP_MAY_END;
}

static Step step_gzip(Unpacker *unpacker, Cursor *output)
{
    Cursor *input = &unpacker->input;
    z_stream *stream = &unpacker->gzip;
    if (unpacker->last_step == STEP_MAY_END) {
        // Padding or another member may follow.
        while (input->left && *input->next == 0)
            advance(input, 1);
        if (!input->left)
            return STEP_MAY_END;
        inflateReset(stream);
    }
    stream->next_in = input->next;
    stream->avail_in = (uInt)input->left;
    stream->next_out = output->next;
    stream->avail_out = (uInt)output->left;
    int result = inflate(stream, Z_NO_FLUSH);
    advance(input, input->left - stream->avail_in);
    advance(output, output->left - stream->avail_out);
    if (result == Z_STREAM_END)
        return STEP_MAY_END;
    return result == Z_OK || result == Z_BUF_ERROR ? STEP_MORE : STEP_DAMAGED;
}

static Step step_xz(Unpacker *unpacker, Cursor *output)
{
    Cursor *input = &unpacker->input;
    lzma_stream *stream = &unpacker->xz;
    if (unpacker->last_step == STEP_MAY_END)
        return STEP_MAY_END;
    stream->next_in = input->next;
    stream->avail_in = input->left;
    stream->next_out = output->next;
    stream->avail_out = output->left;
    lzma_ret result = lzma_code(stream, unpacker->is_drained ? LZMA_FINISH : LZMA_RUN);
    advance(input, input->left - stream->avail_in);
    advance(output, output->left - stream->avail_out);
    if (result == LZMA_STREAM_END)
        return STEP_MAY_END;
    return result == LZMA_OK || result == LZMA_BUF_ERROR ? STEP_MORE : STEP_DAMAGED;
}

static bool is_within_limit(const Unpacker *unpacker, uint64_t size, GError **error)
{
    if (size <= unpacker->limit)
        return true;
    g_autofree char *limit = g_format_size_full(unpacker->limit, G_FORMAT_SIZE_IEC_UNITS);
    g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT, "%s: larger than the limit of %s",
                unpacker->name, limit);
    return false;
}

static bool read_more(Unpacker *unpacker, GError **error)
{
    Cursor *input = &unpacker->input;
    if (!input->left)
        input->next = unpacker->buffer;
    ssize_t count =
        TEMP_FAILURE_RETRY(read(unpacker->fd, input->next + input->left, unpacker->read_size));
    if (count < 0) {
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_FAILED, "%s: %s", unpacker->name,
                    g_strerror(errno));
        return false;
    }
    input->left += (size_t)count;
    unpacker->taken += (size_t)count;
    unpacker->is_drained = count == 0;
    return is_within_limit(unpacker, unpacker->taken, error);
}

static bool starts_with(const Cursor *input, const char *magic, size_t size)
{
    return input->left >= size && memcmp(input->next, magic, size) == 0;
}

static bool choose_step(Unpacker *unpacker, GError **error)
{
    while (unpacker->input.left < MAGIC_BYTES && !unpacker->is_drained) {
        if (!read_more(unpacker, error))
            return false;
    }
    bool is_ready = true;
    unpacker->step = step_plain;
    if (starts_with(&unpacker->input, "\x1f\x8b", 2)) {
        unpacker->step = step_gzip;
        is_ready = inflateInit2(&unpacker->gzip, MAX_WBITS + 16) == Z_OK;
    } else if (starts_with(&unpacker->input, "\3757zXZ", 6)) {
        unpacker->step = step_xz;
        is_ready =
            lzma_stream_decoder(&unpacker->xz, XZ_MEMORY_BYTES, LZMA_CONCATENATED) == LZMA_OK;
    }
    unpacker->last_step = is_ready ? STEP_MORE : STEP_DAMAGED;
    return true;
}

static ssize_t fail_to_unpack(const Unpacker *unpacker, GError **error)
{
    bool is_cut = unpacker->last_step == STEP_MORE;
    g_set_error(error, SYMBOLS_ERROR, is_cut ? SYMBOLS_ERROR_CUT : SYMBOLS_ERROR_FAILED,
                "%s: the compressed data %s" HINT "copy the file again", unpacker->name,
                is_cut ? "ends early" : "is damaged");
    return -1;
}

ssize_t unpacker_read(Unpacker *unpacker, uint8_t *buffer, size_t size, GError **error)
{
    if (!unpacker->step && !choose_step(unpacker, error))
        return -1;

    Cursor output = { buffer, size };
    while (unpacker->last_step != STEP_DAMAGED) {
        if (!unpacker->input.left && !unpacker->is_drained && !read_more(unpacker, error))
            return -1;
        unpacker->last_step = unpacker->step(unpacker, &output);
        size_t count = size - output.left;
        unpacker->given += count;
        if (count)
            return is_within_limit(unpacker, unpacker->given, error) ? (ssize_t)count : -1;
        if (unpacker->is_drained && !unpacker->input.left)
            break;
    }
    return unpacker->last_step == STEP_MAY_END ? 0 : fail_to_unpack(unpacker, error);
}
