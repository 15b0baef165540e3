// Takes little-endian fields off the front of a buffer that may be too short. Past the end every
// field reads as zero and is_short is set, so a parser needs to check only once.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *at;
    size_t left;
    bool is_short;
} Bytes;

// NULL if there are not so many.
static inline const void *bytes_take(Bytes *bytes, uint64_t size)
{
    if (size > bytes->left) {
        bytes->left = 0;
        bytes->is_short = true;
        return NULL;
    }
    bytes->at += size;
    bytes->left -= size;
    return bytes->at - size;
}

static inline const void *bytes_take_array(Bytes *bytes, uint64_t count, size_t item_size)
{
    return bytes_take(bytes, count > bytes->left ? UINT64_MAX : count * item_size);
}

static inline Bytes bytes_take_part(Bytes *bytes, uint64_t size)
{
    const void *part = bytes_take(bytes, size);
    return part ? (Bytes){ part, size } : (Bytes){ bytes->at, 0, true };
}

static inline uint64_t bytes_number(Bytes *bytes, size_t size)
{
    uint64_t value = 0;
    const void *field = bytes_take(bytes, size);
    if (field)
        memcpy(&value, field, size);
    return GUINT64_FROM_LE(value);
}

static inline uint32_t bytes_u32(Bytes *bytes)
{
    return (uint32_t)bytes_number(bytes, sizeof(uint32_t));
}

static inline uint64_t bytes_u64(Bytes *bytes)
{
    return bytes_number(bytes, sizeof(uint64_t));
}

// Text that ends with a NUL. Past the end it is empty.
static inline const char *bytes_text(Bytes *bytes)
{
    size_t length = bytes->at ? strnlen((const char *)bytes->at, bytes->left) : 0;
    const char *text = bytes_take(bytes, length + 1);
    return text ? text : "";
}
