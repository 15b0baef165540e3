#include "host/recording/block.h"

#include <string.h>
#include <zlib.h>

enum {
    CHECKSUM_SIZE = sizeof(uint32_t),
    HEADER_SIZE = CHECKSUM_SIZE + 1,
    MAX_VARINT_SIZE = 10,
};

static uint32_t checksum_of(const uint8_t *block, size_t size)
{
    return GUINT32_TO_LE(crc32_z(0, block + CHECKSUM_SIZE, size - CHECKSUM_SIZE));
}

static uint8_t *put_figure(uint8_t *at, Figure figure)
{
    uint64_t value = figure < 0 ? 0 : (uint64_t)figure + 1;
    for (; value >= 0x80; value >>= 7)
        *at++ = value | 0x80;
    *at++ = value;
    return at;
}

// The bytes must hold a whole figure. One that is too large to have been written is unknown.
static const uint8_t *take_figure(const uint8_t *at, Figure *figure)
{
    uint64_t value = 0;
    for (size_t shift = 0;; shift += 7) {
        value |= shift < 64 ? (uint64_t)(*at & 0x7f) << shift : 0;
        if (!(*at++ & 0x80))
            break;
    }
    *figure = MAX((Figure)(value - 1), UNKNOWN);
    return at;
}

GBytes *block_pack(const Tally *tally)
{
    unsigned width = tally_width(tally);
    uint8_t *block = g_malloc(HEADER_SIZE + tally_count(tally) * width * MAX_VARINT_SIZE);
    block[CHECKSUM_SIZE] = width;

    uint8_t *at = block + HEADER_SIZE;
    for (size_t i = 0; i < tally_count(tally); i++) {
        const int64_t *row = tally_row(tally, i);
        for (unsigned column = 0; column < width; column++)
            at = put_figure(at, row[column]);
    }

    size_t size = at - block;
    uint32_t checksum = checksum_of(block, size);
    memcpy(block, &checksum, sizeof(checksum));
    return g_bytes_new_take(g_realloc(block, size), size);
}

bool block_is_sound(const uint8_t *data, size_t size)
{
    if (size < HEADER_SIZE)
        return false;
    uint32_t checksum = checksum_of(data, size);
    unsigned width = data[CHECKSUM_SIZE];
    if (memcmp(data, &checksum, sizeof(checksum)) != 0 || width == 0)
        return false;

    // Each figure ends in a byte with no top bit.
    size_t figures = 0;
    for (size_t i = HEADER_SIZE; i < size; i++)
        figures += data[i] < 0x80;
    return figures % width == 0 && (size == HEADER_SIZE || data[size - 1] < 0x80);
}

bool block_unpack(const uint8_t *data, size_t size, Tally *tally)
{
    if (!block_is_sound(data, size))
        return false;

    unsigned width = data[CHECKSUM_SIZE];
    int64_t row[UINT8_MAX];
    for (unsigned column = width; column < tally_width(tally); column++)
        row[column] = UNKNOWN;

    for (const uint8_t *at = data + HEADER_SIZE, *end = data + size; at < end;) {
        for (unsigned column = 0; column < width; column++)
            at = take_figure(at, &row[column]);
        tally_add(tally, row);
    }
    return true;
}
