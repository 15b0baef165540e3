#include "symbols/hex.h"

#include <glib.h>

static int digit_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    int letter = (digit | 0x20) - 'a';
    return letter >= 0 && letter < 6 ? letter + 10 : -1;
}

bool hex_read(const char **text, uint64_t *number)
{
    const char *start = *text;
    if (start[0] == '0' && (start[1] | 0x20) == 'x')
        start += 2;
    const char *next = start;
    uint64_t value = 0;
    for (int digit; (digit = digit_value(*next)) >= 0; next++) {
        if (value >> 60)
            return false;
        value = value << 4 | (unsigned)digit;
    }
    if (next == start)
        return false;
    *text = next;
    *number = value;
    return true;
}

char *hex_from_bytes(const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    char *text = g_malloc0(2 * size + 1);
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = ((const uint8_t *)bytes)[i];
        text[2 * i] = digits[byte >> 4];
        text[2 * i + 1] = digits[byte & 15];
    }
    return text;
}
