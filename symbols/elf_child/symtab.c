#include "symbols/elf_child/symtab.h"

#include <inttypes.h>

enum {
    MAX_SYMBOLS = 16 << 20,
    MAX_RANKED_BYTES = 255, // of a name
    BUCKETS = 4096,
};

typedef struct {
    Elf *elf;
    Elf_Data *symbols;
    size_t names; // the section that holds them
    int count;
    bool is_64_bit;
} Table;

static bool open_table(Table *table, Elf *elf, unsigned type)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != type)
            continue;
        size_t count = header.sh_size / gelf_fsize(elf, ELF_T_SYM, 1, EV_CURRENT);
        if (count > MAX_SYMBOLS)
            return false;
        Elf_Data *symbols = elf_getdata(section, NULL);
        *table =
            (Table){ elf, symbols, header.sh_link, (int)count, gelf_getclass(elf) == ELFCLASS64 };
        return symbols && symbols->d_type == ELF_T_SYM && symbols->d_size >= header.sh_size;
    }
    return false;
}

// libelf has a 64-bit file's symbols in this very form, and a call for each would double the cost.
static GElf_Sym symbol_at(const Table *table, int index)
{
    if (table->is_64_bit)
        return ((const GElf_Sym *)table->symbols->d_buf)[index];
    GElf_Sym symbol = { 0 };
    gelf_getsym(table->symbols, index, &symbol);
    return symbol;
}

static const char *name_of(const Table *table, const GElf_Sym *symbol)
{
    const char *name = elf_strptr(table->elf, table->names, symbol->st_name);
    // Assemblers' own labels start with these.
    return name && *name && *name != '$' && !g_str_has_prefix(name, ".L") ? name : NULL;
}

// Where the symbol's section ends, or 0 if it holds no code.
static uint64_t end_of_code(const Table *table, const GElf_Sym *symbol)
{
    GElf_Shdr header;
    if (!gelf_getshdr(elf_getscn(table->elf, symbol->st_shndx), &header) ||
        !(header.sh_flags & SHF_EXECINSTR))
        return 0;
    return header.sh_addr + header.sh_size;
}

static bool may_be_code(const GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
           symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS;
}

// Of the names that share an address, the one that programs call it by.
static int rank(const Match *match)
{
    int binding = GELF_ST_BIND(match->symbol.st_info);
    int underscores = (int)MIN(strspn(match->name, "_"), 7);
    bool is_function = GELF_ST_TYPE(match->symbol.st_info) != STT_NOTYPE;
    int merit =
        is_function * 64 + (binding != STB_LOCAL) * 32 - underscores * 2 + (binding != STB_WEAK);
    // Of those that are left, the longer ones are variants, as sinf64 is of sin. A version is no
    // part of the name.
    size_t length = strnlen(match->name, MAX_RANKED_BYTES);
    const char *version = memchr(match->name, '@', length);
    return merit * (MAX_RANKED_BYTES + 1) -
           (int)(version ? (size_t)(version - match->name) : length);
}

static bool is_better(const Match *match, const Match *best)
{
    if (!best->name || (match->symbol.st_size && !best->symbol.st_size))
        return true;
    if (match->symbol.st_value != best->symbol.st_value)
        return match->symbol.st_value > best->symbol.st_value;
    // The tables have their own orders, so the alphabet decides a tie.
    return (rank(match) - rank(best) ?: strncmp(best->name, match->name, MAX_RANKED_BYTES)) > 0;
}

static void offer(Match *best, const Match *match)
{
    if (match->name && is_better(match, best))
        *best = *match;
}

// The nearest symbols below an address, and above the address before it.
typedef struct {
    Match label; // has no size
    uint64_t function_start;
} Below;

// Hand-written code often has no sizes. A label then reaches to the next symbol.
static void match_labels(const Table *table, const Below *below, const uint64_t *addresses,
                         Match *matches, size_t count)
{
    Below nearest = { 0 };
    for (size_t i = 0; i < count; i++) {
        offer(&nearest.label, &below[i].label);
        nearest.function_start = MAX(nearest.function_start, below[i].function_start);
        if (!matches[i].name && nearest.label.name &&
            nearest.label.symbol.st_value > nearest.function_start &&
            addresses[i] < end_of_code(table, &nearest.label.symbol))
            matches[i] = nearest.label;
    }
}

// A batch's addresses, in equal stretches. Most are empty, so a symbol finds its place in one step.
typedef struct {
    const uint64_t *addresses;
    size_t count;
    int shift;
    uint32_t firsts[BUCKETS]; // the first address at or above each stretch's start
} Buckets;

static void buckets_fill(Buckets *buckets, const uint64_t *addresses, size_t count)
{
    *buckets = (Buckets){ addresses, count };
    while ((addresses[count - 1] - addresses[0]) >> buckets->shift >= BUCKETS)
        buckets->shift++;
    for (size_t i = 0, bucket = 0; i < count; i++) {
        while (bucket <= (addresses[i] - addresses[0]) >> buckets->shift)
            buckets->firsts[bucket++] = (uint32_t)i;
    }
}

// The index of the first address that is at or above START.
static size_t buckets_find(const Buckets *buckets, uint64_t start)
{
    const uint64_t *addresses = buckets->addresses;
    uint64_t within = CLAMP(start, addresses[0], addresses[buckets->count - 1]) - addresses[0];
    size_t i = buckets->firsts[within >> buckets->shift];
    while (i < buckets->count && addresses[i] < start)
        i++;
    return i;
}

bool symtab_match(Elf *elf, unsigned type, const uint64_t *addresses, Match *matches, size_t count)
{
    Table table;
    if (!open_table(&table, elf, type))
        return false;
    g_autofree Below *below = g_new0(Below, count);
    Buckets buckets;
    buckets_fill(&buckets, addresses, count);
    for (int index = 0; index < table.count; index++) {
        GElf_Sym symbol = symbol_at(&table, index);
        size_t i = may_be_code(&symbol) ? buckets_find(&buckets, symbol.st_value) : count;
        if (i == count)
            continue;
        if (symbol.st_size)
            below[i].function_start = MAX(below[i].function_start, symbol.st_value);
        else if (symbol.st_value >= below[i].label.symbol.st_value)
            offer(&below[i].label, &(Match){ name_of(&table, &symbol), symbol });
        for (; i < count && addresses[i] - symbol.st_value < symbol.st_size; i++)
            offer(&matches[i], &(Match){ name_of(&table, &symbol), symbol });
    }
    // A dynamic table lacks the functions that would end a label.
    if (type == SHT_SYMTAB)
        match_labels(&table, below, addresses, matches, count);
    return true;
}

bool symtab_find(Elf *elf, unsigned type, const char *name, GElf_Sym *symbol)
{
    Table table;
    if (!open_table(&table, elf, type))
        return false;
    const Elf_Data *names = elf_rawdata(elf_getscn(elf, table.names), NULL);
    size_t size = strlen(name) + 1;
    if (!names || !names->d_buf || names->d_size < size)
        return false;
    for (int index = 0; index < table.count; index++) {
        *symbol = symbol_at(&table, index);
        if (symbol->st_shndx != SHN_UNDEF && symbol->st_name <= names->d_size - size &&
            memcmp((const char *)names->d_buf + symbol->st_name, name, size) == 0)
            return true;
    }
    return false;
}

GString *symtab_list(Elf *elf, size_t max_bytes)
{
    Table table;
    if (!open_table(&table, elf, SHT_SYMTAB))
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    for (int index = 0; index < table.count; index++) {
        GElf_Sym symbol = symbol_at(&table, index);
        const char *name = name_of(&table, &symbol);
        if (!name || symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) == STT_FILE)
            continue;
        char type = may_be_code(&symbol) && end_of_code(&table, &symbol) ? 't' : 'd';
        g_string_append_printf(text, "%" PRIx64 " %c %.512s\n", symbol.st_value, type, name);
        if (text->len > max_bytes)
            return NULL;
    }
    return g_steal_pointer(&text);
}
