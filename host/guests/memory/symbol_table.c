#include "host/guests/memory/symbol_table.h"

#include "host/guests/memory/table_places.h"

enum {
    MAX_SYMBOLS = 1 << 20,
    MAX_PACKED_BYTES = 16 << 20,
    MAX_NAME_BYTES = 512,
    MAX_ALL_NAMES_BYTES = 64 << 20,
    MAX_TOKEN_BYTES = 1 << 16,
    TOKENS = 256,
};

struct GuestSymbols {
    uint32_t count;
    uint64_t *addresses;
    uint32_t *starts; // in `names`
    GString *names;   // each is its type's letter, the name and a NUL
};

// The tables as the kernel has them.
typedef struct {
    uint32_t count;
    uint8_t *names;
    size_t names_size;
    char *tokens;
    size_t tokens_size;
    uint16_t *token_starts;
    int32_t *offsets;
    uint64_t offsets_address;
    uint64_t base;
} Packed;

static void packed_clear(Packed *packed)
{
    g_free(packed->names);
    g_free(packed->tokens);
    g_free(packed->token_starts);
    g_free(packed->offsets);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Packed, packed_clear)

// No table states its size. The names come before the tokens, and those just before their index.
static bool read_packed(const GuestMemory *memory, const Vmcoreinfo *info, Packed *packed)
{
    TablePlaces at;
    if (!table_places_find(memory, info, &at))
        return false;
    packed->count = guest_load_field(memory, &info->layout, at.count, 0);
    packed->base = guest_load_field(memory, &info->layout, at.base, 0);
    packed->names_size = at.tokens - at.names;
    packed->names =
        vmcoreinfo_read_image(memory, info, at.names, packed->names_size, MAX_PACKED_BYTES);
    packed->tokens_size = at.token_index - at.tokens;
    packed->tokens =
        vmcoreinfo_read_image(memory, info, at.tokens, packed->tokens_size, MAX_TOKEN_BYTES);
    packed->token_starts = vmcoreinfo_read_image(memory, info, at.token_index,
                                                 TOKENS * sizeof(uint16_t), MAX_TOKEN_BYTES);
    packed->offsets_address = at.offsets;
    packed->offsets = vmcoreinfo_read_image(
        memory, info, at.offsets, packed->count * sizeof(int32_t), MAX_SYMBOLS * sizeof(int32_t));
    return packed->names && packed->tokens && packed->token_starts && packed->offsets;
}

// Expands the name at *AT, a length and then as many tokens. Returns its length, or 0.
static size_t expand_name(const Packed *packed, size_t *at, char name[MAX_NAME_BYTES])
{
    if (*at + 2 > packed->names_size)
        return 0;
    size_t count = packed->names[(*at)++];
    if (count & 0x80)
        count = (count & 0x7f) | (size_t)packed->names[(*at)++] << 7;
    if (count > packed->names_size - *at)
        return 0;
    size_t length = 0;
    while (count--) {
        size_t start = packed->token_starts[packed->names[(*at)++]];
        if (start >= packed->tokens_size)
            return 0;
        for (const char *letter = packed->tokens + start; *letter; letter++) {
            if (length == MAX_NAME_BYTES - 1)
                return 0;
            name[length++] = *letter;
        }
    }
    name[length] = '\0';
    return length;
}

static bool expand_names(const Packed *packed, GuestSymbols *symbols)
{
    size_t at = 0;
    for (uint32_t i = 0; i < symbols->count; i++) {
        char name[MAX_NAME_BYTES];
        size_t length = expand_name(packed, &at, name);
        if (!length || symbols->names->len > MAX_ALL_NAMES_BYTES)
            return false;
        symbols->starts[i] = symbols->names->len;
        g_string_append_len(symbols->names, name, (gssize)length + 1);
    }
    return true;
}

typedef enum {
    OFFSETS_ABSOLUTE_PER_CPU, // up to Linux 6.14
    OFFSETS_FROM_BASE,
    OFFSETS_FROM_THEMSELVES, // where there is no base
    OFFSET_ENCODINGS,
} OffsetEncoding;

static uint64_t decode_offset(const Packed *packed, OffsetEncoding encoding, uint32_t index)
{
    int64_t offset = packed->offsets[index];
    if (encoding == OFFSETS_ABSOLUTE_PER_CPU)
        return offset >= 0 ? (uint64_t)offset : packed->base - 1 - offset;
    if (encoding == OFFSETS_FROM_BASE)
        return packed->base + (uint32_t)offset;
    return packed->offsets_address + index * sizeof(int32_t) + offset;
}

static bool decode_addresses(const Packed *packed, uint64_t stext, GuestSymbols *symbols)
{
    for (OffsetEncoding encoding = 0; encoding < OFFSET_ENCODINGS; encoding++) {
        bool is_sorted = true;
        for (uint32_t i = 0; is_sorted && i < symbols->count; i++) {
            symbols->addresses[i] = decode_offset(packed, encoding, i);
            is_sorted = i == 0 || symbols->addresses[i] >= symbols->addresses[i - 1];
        }
        if (is_sorted && guest_symbols_find(symbols, "_stext") == stext)
            return true;
    }
    return false;
}

GuestSymbols *guest_symbols_read(const GuestMemory *memory, const Vmcoreinfo *info)
{
    g_auto(Packed) packed = { 0 };
    if (!read_packed(memory, info, &packed))
        return NULL;
    g_autoptr(GuestSymbols) symbols = g_new(GuestSymbols, 1);
    *symbols =
        (GuestSymbols){ packed.count, g_new0(uint64_t, packed.count),
                        g_new0(uint32_t, packed.count), g_string_sized_new(packed.names_size * 2) };
    if (!expand_names(&packed, symbols) ||
        !decode_addresses(&packed, vmcoreinfo_symbol(info, "_stext"), symbols))
        return NULL;
    return g_steal_pointer(&symbols);
}

void guest_symbols_free(GuestSymbols *symbols)
{
    g_string_free(symbols->names, true);
    g_free(symbols->starts);
    g_free(symbols->addresses);
    g_free(symbols);
}

uint64_t guest_symbols_find(const GuestSymbols *symbols, const char *name)
{
    for (uint32_t i = 0; i < symbols->count; i++) {
        const char *known = symbols->names->str + symbols->starts[i] + 1;
        if (*known == *name && g_str_equal(known, name))
            return symbols->addresses[i];
    }
    return 0;
}

static bool is_word(const char *text)
{
    const char *end = text;
    while (g_ascii_isgraph(*end))
        end++;
    return end != text && !*end;
}

void guest_symbol_print(GString *text, uint64_t address, char type, const char *name,
                        const char *module)
{
    if (!g_ascii_isalpha(type) || !is_word(name) || (module && !is_word(module)))
        return;
    char head[] = "0123456789abcdef t ";
    for (int i = 0; i < 16; i++)
        head[i] = "0123456789abcdef"[address >> (60 - 4 * i) & 15];
    head[17] = type;
    g_string_append(g_string_append(text, head), name);
    if (module)
        g_string_append_printf(text, "\t[%s]", module);
    g_string_append_c(text, '\n');
}

void guest_symbols_print(const GuestSymbols *symbols, GString *text)
{
    for (uint32_t i = 0; i < symbols->count; i++) {
        const char *name = symbols->names->str + symbols->starts[i];
        guest_symbol_print(text, symbols->addresses[i], name[0], name + 1, NULL);
    }
}
