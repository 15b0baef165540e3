#include "symbols/text_file.h"

#include "symbols/unpacker.h"

enum {
    PAGE_BYTES = 4096,
    PEEK_BYTES = 512,
    RAW_BYTES = 32768,
    // Two bytes of UTF-16 make at most three of UTF-8.
    TEXT_BYTES = TEXT_LINE_MAX + 2 * RAW_BYTES,
};

typedef struct {
    const char *mark;
    size_t mark_size;
    size_t unit; // the bytes of a code unit
    bool is_big_endian;
} Encoding;

// UTF-32 comes first, since its little-endian mark starts like UTF-16's.
static const Encoding encodings[] = {
    { "\xff\xfe\0\0", 4, 4, false }, { "\0\0\xfe\xff", 4, 4, true },  { "\xff\xfe", 2, 2, false },
    { "\xfe\xff", 2, 2, true },      { "\xef\xbb\xbf", 3, 1, false },
};
static const Encoding *const utf8 = &encodings[G_N_ELEMENTS(encodings) - 1];

struct TextFile {
    char *name;
    Unpacker *unpacker;
    const Encoding *encoding; // NULL until the first line is asked for
    bool is_at_end;
    GError *fault; // held back until the lines before it have been given
    bool ended_with_cr;
    size_t open_line_bytes; // of a line that was too long, and whose rest is being skipped
    size_t raw_size;
    char *next; // the text that is decoded and not yet given
    char *end;
    uint8_t raw[RAW_BYTES];
    char text[TEXT_BYTES + 1];
};

TextFile *text_file_new(int fd, const char *name, const void *head, size_t head_size)
{
    TextFile *file = g_new(TextFile, 1);
    memset(file, 0, offsetof(TextFile, raw));
    file->name = g_strdup(name);
    file->unpacker = unpacker_new(fd, file->name, head, head_size);
    file->next = file->end = file->text;
    return file;
}

void text_file_free(TextFile *file)
{
    if (!file)
        return;
    unpacker_free(file->unpacker);
    g_clear_error(&file->fault);
    g_free(file->name);
    g_free(file);
}

void text_file_read_by_page(TextFile *file)
{
    unpacker_set_read_size(file->unpacker, PAGE_BYTES);
}

void text_file_set_limit(TextFile *file, uint64_t bytes)
{
    unpacker_set_limit(file->unpacker, bytes);
}

uint64_t text_file_position(const TextFile *file)
{
    return unpacker_position(file->unpacker);
}

static void read_raw(TextFile *file, size_t wanted)
{
    while (file->raw_size < wanted && !file->is_at_end) {
        ssize_t count = unpacker_read(file->unpacker, file->raw + file->raw_size,
                                      RAW_BYTES - file->raw_size, &file->fault);
        file->is_at_end = count <= 0;
        file->raw_size += (size_t)MAX(count, 0);
    }
}

static void drop_raw(TextFile *file, size_t count)
{
    file->raw_size -= count;
    memmove(file->raw, file->raw + count, file->raw_size);
}

const uint8_t *text_file_peek(TextFile *file, size_t *size, GError **error)
{
    read_raw(file, PEEK_BYTES);
    *size = file->raw_size;
    if (file->raw_size || !file->fault)
        return file->raw;
    g_propagate_error(error, g_error_copy(file->fault));
    return NULL;
}

static gunichar read_unit(const Encoding *encoding, const uint8_t *bytes)
{
    gunichar unit = 0;
    for (size_t i = 0; i < encoding->unit; i++)
        unit = unit << 8 | bytes[encoding->is_big_endian ? i : encoding->unit - 1 - i];
    return unit;
}

// Without a mark, a wide encoding shows itself by making mostly ASCII of the first bytes.
static bool looks_like(const Encoding *encoding, const uint8_t *bytes, size_t size)
{
    size_t units = MIN(size, PEEK_BYTES) / encoding->unit;
    size_t ascii = 0;
    for (size_t i = 0; i < units; i++) {
        gunichar unit = read_unit(encoding, bytes + i * encoding->unit);
        ascii += unit > 0 && unit < 0x80;
    }
    return ascii > units * 3 / 4;
}

static const Encoding *detect_encoding(TextFile *file)
{
    read_raw(file, PEEK_BYTES);
    for (const Encoding *encoding = encodings; encoding <= utf8; encoding++) {
        if (file->raw_size >= encoding->mark_size &&
            memcmp(file->raw, encoding->mark, encoding->mark_size) == 0) {
            drop_raw(file, encoding->mark_size);
            return encoding;
        }
    }
    const Encoding *encoding = encodings;
    while (encoding < utf8 && !looks_like(encoding, file->raw, file->raw_size))
        encoding++;
    return encoding;
}

// Returns how many bytes the character took, or 0 if it is not all there yet.
static size_t read_character(const Encoding *encoding, const uint8_t *bytes, size_t size,
                             gunichar *character)
{
    if (size < encoding->unit)
        return 0;
    *character = read_unit(encoding, bytes);
    if (encoding->unit == 2 && (*character & 0xfc00) == 0xd800) {
        if (size < 4)
            return 0;
        gunichar low = read_unit(encoding, bytes + 2);
        if ((low & 0xfc00) == 0xdc00) {
            *character = 0x10000 + ((*character & 0x3ff) << 10) + (low & 0x3ff);
            return 4;
        }
    }
    if (!g_unichar_validate(*character))
        *character = 0xfffd;
    return encoding->unit;
}

static void decode_raw(TextFile *file)
{
    size_t used = 0;
    if (file->encoding == utf8) {
        used = file->raw_size;
        file->end = mempcpy(file->end, file->raw, used);
    }
    gunichar character;
    for (size_t size; (size = read_character(file->encoding, file->raw + used,
                                             file->raw_size - used, &character));
         used += size)
        file->end += g_unichar_to_utf8(character, file->end);
    drop_raw(file, used);
}

// Adds to the text, of which less than a line is left. It fails at the end of the file.
static bool decode_more(TextFile *file)
{
    size_t left = (size_t)(file->end - file->next);
    file->next = memmove(file->text, file->next, left);
    file->end = file->next + left;
    for (decode_raw(file); file->end == file->next + left; decode_raw(file)) {
        if (file->is_at_end)
            return false;
        read_raw(file, file->raw_size + 1);
    }
    return true;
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
    } while (!ending && file->end - file->next <= TEXT_LINE_MAX && decode_more(file));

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
    if (!file->encoding)
        file->encoding = detect_encoding(file);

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
        if (line->length >= utf8->mark_size && !memcmp(line->text, utf8->mark, utf8->mark_size)) {
            line->text += utf8->mark_size;
            line->length -= utf8->mark_size;
        }
        return true;
    }
    if (file->fault)
        g_propagate_error(error, g_error_copy(file->fault));
    return false;
}
