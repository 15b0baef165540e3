#include "host/output/escape.h"

#include <stdbool.h>
#include <string.h>

static const gunichar STRAY_BYTE = (gunichar)-1;

// Steps over one character, or one byte that is not part of any.
static gunichar take_character(const char **text)
{
    gunichar character = g_utf8_get_char_validated(*text, -1);
    if (!g_unichar_validate(character)) {
        *text += 1;
        return STRAY_BYTE;
    }
    *text = g_utf8_next_char(*text);
    return character;
}

static bool is_visible(gunichar character)
{
    GUnicodeType type = g_unichar_type(character);
    return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
           type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

void escape_append(GString *out, const char *text)
{
    while (*text) {
        const char *start = text;
        gunichar character = take_character(&text);
        if (character == '\n' || character == '\t')
            g_string_append(out, character == '\n' ? "\\n" : "\\t");
        else if (character == STRAY_BYTE || (character < 0x80 && !is_visible(character)))
            g_string_append_printf(out, "\\x%02x", (guchar)*start);
        else if (!is_visible(character))
            g_string_append_printf(out, character > 0xffff ? "\\U%08x" : "\\u%04x", character);
        else
            g_string_append_len(out, start, text - start);
    }
}

char *escape_text(const char *text)
{
    GString *out = g_string_new(NULL);
    escape_append(out, text);
    return g_string_free(out, false);
}

static void append_json_escape(GString *out, gunichar character)
{
    if (character > 0xffff)
        g_string_append_printf(out, "\\u%04x\\u%04x", 0xd800 + ((character - 0x10000) >> 10),
                               0xdc00 + (character & 0x3ff));
    else
        g_string_append_printf(out, "\\u%04x", character);
}

void escape_append_json(GString *out, const char *text)
{
    g_string_append_c(out, '"');
    while (*text) {
        const char *start = text;
        gunichar character = take_character(&text);
        if (character == STRAY_BYTE)
            g_string_append_printf(out, "\\\\x%02x", (guchar)*start);
        else if (character == '"' || character == '\\')
            g_string_append_printf(out, "\\%c", *start);
        else if (character == '<' || !is_visible(character))
            append_json_escape(out, character);
        else
            g_string_append_len(out, start, text - start);
    }
    g_string_append_c(out, '"');
}

void escape_append_csv(GString *out, const char *text)
{
    g_autoptr(GString) field = g_string_new(NULL);
    char first = text[strspn(text, " ")];
    if (first && strchr("=+-@", first))
        g_string_append_c(field, '\'');
    escape_append(field, text);
    // Some spreadsheets split at semicolons. An empty text is quoted to tell it from a null.
    if (field->len > 0 && !strpbrk(field->str, "\",;")) {
        g_string_append(out, field->str);
        return;
    }
    g_string_replace(field, "\"", "\"\"", 0);
    g_string_append_printf(out, "\"%s\"", field->str);
}
