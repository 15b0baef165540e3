// Reads the text of /proc/kallsyms and /proc/modules. A saved copy may have a title or a shell's
// prompt around it, so lines of any other form are passed over.
#include "symbols/kallsyms.h"

#include "mapping/kernel_file.h"
#include "symbols/hex.h"
#include "symbols/text_file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_KALLSYMS_BYTES = 128 << 20,
    MAX_MODULES_BYTES = 4 << 20,
    MAX_OTHER_LINES = 100000,
    READ_BYTES = 4096, // over sshfs, larger reads of a file in /proc take quadratic time
};

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

// Splits the line in place, and returns how many words it has, up to CAPACITY.
static size_t split_words(char *text, const char **words, size_t capacity)
{
    size_t count = 0;
    while (count < capacity) {
        while (is_blank(*text))
            text++;
        if (!*text)
            break;
        words[count++] = text;
        while (*text && !is_blank(*text))
            text++;
        if (*text)
            *text++ = '\0';
    }
    return count;
}

static bool parse_hex(const char *word, uint64_t *number)
{
    return hex_read(&word, number) && !*word;
}

typedef struct {
    uint64_t address;
    char type;
    const char *name;
    const char *module;
} SymbolLine;

// As in "ffffffffc0a01000 t svm_vcpu_run\t[kvm_amd]".
static bool parse_symbol(char *text, SymbolLine *symbol)
{
    const char *words[5];
    size_t count = split_words(text, words, G_N_ELEMENTS(words));
    if (count < 3 || count > 4 || !parse_hex(words[0], &symbol->address) || words[1][1])
        return false;
    symbol->type = words[1][0];
    symbol->name = words[2];
    symbol->module = NULL;
    if (count == 3)
        return true;
    char *bracket = strchr(words[3], ']');
    if (words[3][0] != '[' || !bracket)
        return false;
    *bracket = '\0';
    symbol->module = words[3] + 1;
    return true;
}

static bool check_kind(ByteStream *stream, int fd, const char *name, GError **error)
{
    size_t size;
    const uint8_t *head = byte_stream_peek(stream, SELFMAG, &size);
    struct stat status;
    if (size == 0 && !byte_stream_fault(stream))
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_FAILED,
                    "%s: it is empty" HINT
                    "mount a guest's root with sshfs -o direct_io; copy the file with cat, not scp",
                    name);
    else if (size >= SELFMAG && memcmp(head, ELFMAG, SELFMAG) == 0)
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_IS_ELF,
                    "%s: it is an ELF file, not a list of symbols" HINT
                    "give a guest's vmlinux with --guestvmlinux",
                    name);
    else if (fd >= 0 && fstat(fd, &status) == 0 && status.st_size > MAX_KALLSYMS_BYTES)
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT,
                    "%s: larger than the limit of %d MiB", name, MAX_KALLSYMS_BYTES >> 20);
    else
        return true;
    return false;
}

static bool refuse_excess(GError **error, const char *name)
{
    g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT,
                "%s: it lists more symbols or modules than the limit", name);
    return false;
}

static bool add_symbols(Kallsyms *table, ByteStream *stream, const char *name, GError **error)
{
    g_autoptr(TextFile) file = text_file_new(stream, name);
    GError *fault = NULL;
    int64_t other_lines = 0;
    for (TextLine line; text_file_next(file, &line, &fault);) {
        SymbolLine symbol;
        if (!parse_symbol(line.text, &symbol)) {
            // Blank lines, however many, may come between the real ones.
            if (++other_lines > MAX_OTHER_LINES)
                break;
            continue;
        }
        other_lines = 0;
        // A last line with no ending may have lost part of its name, which only a module shows.
        bool is_whole = !line.is_cut || symbol.module || g_str_equal(symbol.name, "_etext");
        if (!kallsyms_add(table, symbol.address, is_whole ? symbol.type : '?', symbol.name,
                          symbol.module))
            return refuse_excess(error, name);
    }
    if (fault)
        g_propagate_error(error, fault);
    return !fault;
}

static Kallsyms *read_table(ByteStream *stream, int fd, const char *name, GError **error)
{
    g_autoptr(Kallsyms) table = kallsyms_new();
    if (!check_kind(stream, fd, name, error) || !add_symbols(table, stream, name, error) ||
        !kallsyms_seal(table, name, error))
        return NULL;
    return g_steal_pointer(&table);
}

Kallsyms *kallsyms_read(int fd, const char *name, GError **error)
{
    g_autoptr(ByteStream) stream = byte_stream_new(fd, READ_BYTES, MAX_KALLSYMS_BYTES);
    return read_table(stream, fd, name, error);
}

Kallsyms *kallsyms_parse(const void *bytes, size_t size, const char *name, GError **error)
{
    g_autoptr(ByteStream) stream = byte_stream_new_in_memory(bytes, size, MAX_KALLSYMS_BYTES);
    return read_table(stream, -1, name, error);
}

// A line is as in "kvm_amd 155648 2 - Live 0xffffffffc0a00000 (E)".
static bool add_modules(Kallsyms *table, ByteStream *stream, const char *name, GError **error)
{
    g_autoptr(TextFile) file = text_file_new(stream, name);
    GError *fault = NULL;
    for (TextLine line; text_file_next(file, &line, &fault);) {
        const char *words[6];
        uint64_t start, size;
        if (split_words(line.text, words, G_N_ELEMENTS(words)) == G_N_ELEMENTS(words) &&
            g_ascii_string_to_unsigned(words[1], 10, 1, UINT32_MAX, &size, NULL) &&
            parse_hex(words[5], &start) && start &&
            !kallsyms_add_module(table, words[0], start, size))
            return refuse_excess(error, name);
    }
    if (fault)
        g_propagate_error(error, fault);
    return !fault;
}

bool kallsyms_read_modules(Kallsyms *table, int fd, const char *name, GError **error)
{
    g_autoptr(ByteStream) stream = byte_stream_new(fd, READ_BYTES, MAX_MODULES_BYTES);
    return add_modules(table, stream, name, error);
}

void kallsyms_parse_modules(Kallsyms *table, const char *text)
{
    g_autoptr(ByteStream) stream = byte_stream_new_in_memory(text, strlen(text), MAX_MODULES_BYTES);
    add_modules(table, stream, "modules", NULL);
}

Kallsyms *kallsyms_read_running(GError **error)
{
    int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_FAILED, "/proc/kallsyms: %s",
                    g_strerror(errno));
        return NULL;
    }
    Kallsyms *table = kallsyms_read(fd, "/proc/kallsyms", error);
    close(fd);
    g_autofree char *modules = table ? kernel_file_read(NULL, "/proc/modules") : NULL;
    if (modules)
        kallsyms_parse_modules(table, modules);
    return table;
}
