// Scanners for a line of text. Each moves *AT past what it matches, and leaves it alone if it
// fails.
// They run for every field of every line, where a call to the C library costs more than the work.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline bool take(const char **at, const char *text)
{
    const char *end = *at;
    while (*text && *text == *end)
        text++, end++;
    if (*text)
        return false;
    *at = end;
    return true;
}

static inline bool is_space(char character)
{
    return character == ' ' || character == '\t';
}

static inline void skip_spaces(const char **at)
{
    while (is_space(**at))
        ++*at;
}

static inline size_t word_length(const char *at)
{
    size_t length = 0;
    while (at[length] && !is_space(at[length]))
        length++;
    return length;
}

// Skips a word, and the spaces after it.
static inline void skip_word(const char **at)
{
    *at += word_length(*at);
    skip_spaces(at);
}

static inline bool take_number(const char **at, int64_t *value)
{
    enum {
        MAX_DIGITS = 18
    };
    const char *end = *at;
    for (*value = 0; g_ascii_isdigit(*end) && end - *at < MAX_DIGITS; end++)
        *value = *value * 10 + (*end - '0');
    if (end == *at || g_ascii_isdigit(*end))
        return false;
    *at = end;
    return true;
}

static inline bool take_id(const char **at, int32_t *id)
{
    int64_t value;
    if (!take_number(at, &value) || value > INT32_MAX)
        return false;
    *id = (int32_t)value;
    return true;
}
