#include "symbols/text_file.h"

#include <errno.h>

#define UTF8_MARK "\xef\xbb\xbf"

enum {
    HEAD_BYTES = 4, // enough for any mark, and any character
    PIECE_BYTES = 32768,
    // Two bytes of UTF-16 make at most three of UTF-8.
    TEXT_BYTES = TEXT_LINE_MAX + 2 * PIECE_BYTES,
};

// UTF-32 comes first, since its little-endian mark starts like UTF-16's.
static const struct {
    const char *name;
    const char *mark;
    size_t unit; // the bytes of a code unit, and of the mark
} charsets[] = {
    { "UTF-32LE", "\xff\xfe\0\0", 4 },
    { "UTF-32BE", "\0\0\xfe\xff", 4 },
    { "UTF-16LE", "\xff\xfe", 2 },
    { "UTF-16BE", "\xfe\xff", 2 },
};

struct TextFile {
    ByteStream *stream;
    const char *name;
    size_t unit;      // 0 until the first line is asked for
    GIConv converter; // NULL for UTF-8
    bool ended_with_cr;
    size_t open_line_bytes; // of a line that was too long, and whose rest is being skipped
    char *next;             // the text that is converted and not yet given
    char *end;
    char text[TEXT_BYTES + 1];
};

TextFile *text_file_new(ByteStream *stream, const char *name)
{
    TextFile *file = g_new(TextFile, 1);
    memset(file, 0, offsetof(TextFile, text));
    file->stream = stream;
    file->name = name;
    file->next = file->end = file->text;
    return file;
}

void text_file_free(TextFile *file)
{
    g_clear_pointer(&file->converter, g_iconv_close);
    g_free(file);
}

static bool refuse_charset(const TextFile *file, const char *charset, const char *why,
                           GError **error)
{
    g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_FOREIGN,
                "%s: it seems to be %s, %s" HINT "convert it with `iconv -f %s -t UTF-8`",
                file->name, charset, why, charset);
    return false;
}

static bool choose_charset(TextFile *file, GError **error)
{
    size_t size;
    const uint8_t *head = byte_stream_peek(file->stream, HEAD_BYTES, &size);
    for (size_t i = 0; i < G_N_ELEMENTS(charsets); i++) {
        if (size < charsets[i].unit || memcmp(head, charsets[i].mark, charsets[i].unit) != 0)
            continue;
        GIConv converter = g_iconv_open("UTF-8", charsets[i].name);
        if ((intptr_t)converter == -1)
            return refuse_charset(file, charsets[i].name, "which this host cannot read", error);
        file->converter = converter;
        file->unit = charsets[i].unit;
        return true;
    }
    // Every other byte is zero.
    if (size >= HEAD_BYTES && !head[0] != !head[1] && !head[0] == !head[2] && !head[1] == !head[3])
        return refuse_charset(file, head[0] ? "UTF-16LE" : "UTF-16BE", "but has no byte-order mark",
                              error);
    file->unit = 1;
    return true;
}

// Returns how many of the bytes it has used. A code unit that is no character becomes U+FFFD.
static size_t convert(TextFile *file, const uint8_t *bytes, size_t size)
{
    if (!file->converter) {
        file->end = mempcpy(file->end, bytes, size);
        return size;
    }
    size_t left = size, room = file->text + TEXT_BYTES - file->end;
    if (g_iconv(file->converter, (char **)&bytes, &left, &file->end, &room) == (size_t)-1 &&
        errno == EILSEQ) {
        file->end = stpcpy(file->end, "\ufffd");
        left -= file->unit;
    }
    return size - left;
}

// Adds to the text, of which less than a line is left. It fails at the end of the file.
static bool convert_more(TextFile *file)
{
    size_t left = (size_t)(file->end - file->next), size;
    if (file->next != file->text)
        file->next = memmove(file->text, file->next, left);
    file->end = file->next + left;
    const uint8_t *bytes = byte_stream_peek(file->stream, file->converter ? HEAD_BYTES : 1, &size);
    size_t used = convert(file, bytes, MIN(size, PIECE_BYTES));
    byte_stream_skip(file->stream, used);
    return used;
}

// Text in which a line ends with CR alone must not be searched to its end for each line.
static char *find_ending(char *start, const char *end)
{
    enum {
        STRIDE = 256
    };
    for (; start < end; start += MIN(STRIDE, end - start)) {
        size_t size = (size_t)MIN(STRIDE, end - start);
        char *lf = memchr(start, '\n', size);
        char *cr = memchr(start, '\r', lf ? (size_t)(lf - start) : size);
        if (cr || lf)
            return cr ? cr : lf;
    }
    return NULL;
}

// Takes a line, or a piece of one that is too long. It fails at the end of the file.
static bool take_piece(TextFile *file, TextLine *line)
{
    char *ending;
    do {
        if (file->ended_with_cr && file->next < file->end) {
            file->next += *file->next == '\n';
            file->ended_with_cr = false;
        }
        ending = find_ending(file->next, file->end);
    } while (!ending && file->end - file->next <= TEXT_LINE_MAX && convert_more(file));

    size_t length = (size_t)((ending ? ending : file->end) - file->next);
    *line = (TextLine){ file->next, MIN(length, TEXT_LINE_MAX), !ending || length > TEXT_LINE_MAX };
    file->open_line_bytes = ending ? 0 : file->open_line_bytes + length;
    file->ended_with_cr = ending && *ending == '\r';
    file->next = ending ? ending + 1 : file->end;
    line->text[line->length] = '\0';
    return ending || length;
}

bool text_file_next(TextFile *file, TextLine *line, GError **error)
{
    if (!file->unit && !choose_charset(file, error))
        return false;

    for (bool is_rest; is_rest = file->open_line_bytes, take_piece(file, line);) {
        if (file->open_line_bytes > TEXT_ENDLESS_LINE) {
            g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT,
                        "%s: it has a line of over %d MiB, so it is no text", file->name,
                        TEXT_ENDLESS_LINE >> 20);
            return false;
        }
        if (is_rest)
            continue;
        // Files that were joined together keep their marks.
        size_t mark_size = strlen(UTF8_MARK);
        if (line->length >= mark_size && memcmp(line->text, UTF8_MARK, mark_size) == 0) {
            line->text += mark_size;
            line->length -= mark_size;
        }
        return true;
    }
    const GError *fault = byte_stream_fault(file->stream);
    if (fault)
        g_set_error(error, fault->domain, fault->code, "%s: %s", file->name, fault->message);
    return false;
}
