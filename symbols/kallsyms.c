#include "symbols/kallsyms.h"

#include "symbols/search.h"

#include <stdlib.h>

enum {
    MAX_SYMBOLS = 2000000,
    MAX_NAME_BYTES = 48 << 20,
    MAX_MODULES = 4096,
    // The table gives no sizes. Outside the kernel's own text, what follows a function may be
    // anything, so it is taken to end with its page unless the next symbol is its module's, and
    // near.
    PAGE_BYTES = 4096,
    MAX_FUNCTION_BYTES = 256 << 10,
    MAX_BPF_BYTES = 64 << 10, // BPF programs are packed, whatever the pages
    KERNEL = 0,               // the index of the first module
};

typedef struct {
    uint64_t address;
    uint32_t name; // an offset in the names, which rises in the order of adding
    uint16_t module;
    char type;
} Symbol;

typedef struct {
    uint64_t start; // both 0 if unknown
    uint64_t end;
    uint16_t index;
    char name[];
} Module;

struct Kallsyms {
    GArray *symbols; // once sealed, by address
    GString *names;
    GPtrArray *modules;
    GHashTable *modules_by_name;
    uint64_t init_start; // of the text that the kernel boots with, and then frees
    uint64_t init_end;
    bool has_addresses;
};

static Module *module_at(const Kallsyms *table, unsigned index)
{
    return table->modules->pdata[index];
}

static Module *find_or_add_module(Kallsyms *table, const char *name)
{
    Module *module = g_hash_table_lookup(table->modules_by_name, name);
    size_t size = strlen(name) + 1;
    if (module || table->modules->len == MAX_MODULES || size > PAGE_BYTES)
        return module;
    module = g_malloc0(sizeof *module + size);
    module->index = (uint16_t)table->modules->len;
    memcpy(module->name, name, size);
    g_ptr_array_add(table->modules, module);
    g_hash_table_insert(table->modules_by_name, module->name, module);
    return module;
}

Kallsyms *kallsyms_new(void)
{
    Kallsyms *table = g_new0(Kallsyms, 1);
    table->symbols = g_array_new(false, false, sizeof(Symbol));
    table->names = g_string_new(NULL);
    table->modules = g_ptr_array_new_with_free_func(g_free);
    table->modules_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    find_or_add_module(table, "kernel");
    return table;
}

void kallsyms_free(Kallsyms *table)
{
    if (!table)
        return;
    g_array_unref(table->symbols);
    g_string_free(table->names, true);
    g_hash_table_unref(table->modules_by_name);
    g_ptr_array_unref(table->modules);
    g_free(table);
}

bool kallsyms_add(Kallsyms *table, uint64_t address, char type, const char *name,
                  const char *module_name)
{
    const Module *module =
        module_name ? find_or_add_module(table, module_name) : module_at(table, KERNEL);
    size_t size = strlen(name) + 1;
    if (!module || table->symbols->len == MAX_SYMBOLS || table->names->len + size > MAX_NAME_BYTES)
        return false;
    Symbol symbol = { address, (uint32_t)table->names->len, module->index, type };
    g_array_append_val(table->symbols, symbol);
    g_string_append_len(table->names, name, (gssize)size);
    table->has_addresses |= address != 0;
    return true;
}

bool kallsyms_add_module(Kallsyms *table, const char *name, uint64_t start, uint64_t size)
{
    Module *module = find_or_add_module(table, name);
    if (module && module->index != KERNEL) {
        module->start = start;
        module->end = start + size;
    }
    return module;
}

static const char *name_of(const Kallsyms *table, const Symbol *symbol)
{
    return table->names->str + symbol->name;
}

static const Symbol *symbol_at(const Kallsyms *table, size_t index)
{
    return &g_array_index(table->symbols, Symbol, index);
}

uint64_t kallsyms_address_of(const Kallsyms *table, const char *name)
{
    for (size_t i = 0; i < table->symbols->len; i++) {
        const Symbol *symbol = symbol_at(table, i);
        if (symbol->module == KERNEL && strcmp(name_of(table, symbol), name) == 0)
            return symbol->address;
    }
    return 0;
}

static int compare_symbols(const void *left, const void *right)
{
    const Symbol *a = left, *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return a->name < b->name ? -1 : a->name > b->name;
}

// The kernel lists its own symbols in order, so mostly only the modules' are left to sort.
static void sort_symbols(GArray *array)
{
    Symbol *symbols = (Symbol *)array->data;
    size_t sorted = 1;
    while (sorted < array->len && symbols[sorted - 1].address <= symbols[sorted].address)
        sorted++;
    uint64_t lowest = UINT64_MAX;
    for (size_t i = sorted; i < array->len; i++)
        lowest = MIN(lowest, symbols[i].address);
    while (sorted > 0 && symbols[sorted - 1].address > lowest)
        sorted--;
    qsort(symbols + sorted, array->len - sorted, sizeof *symbols, compare_symbols);
}

static bool refuse(GError **error, const char *name, const char *cause)
{
    g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_FAILED, "%s: %s", name, cause);
    return false;
}

bool kallsyms_seal(Kallsyms *table, const char *name, GError **error)
{
    if (!table->symbols->len)
        return refuse(error, name, "it lists no symbols" HINT "give a copy of /proc/kallsyms");
    if (!table->has_addresses)
        return refuse(error, name,
                      "every address is zero" HINT
                      "read it as root, with the sysctl kernel.kptr_restrict below 2");
    sort_symbols(table->symbols);

    Module *kernel = module_at(table, KERNEL);
    kernel->start = kallsyms_address_of(table, "_text") ?: kallsyms_address_of(table, "_stext");
    kernel->end = kallsyms_address_of(table, "_etext");
    table->init_start = kallsyms_address_of(table, "_sinittext");
    table->init_end = table->init_start ? kallsyms_address_of(table, "_einittext") : 0;
    if (!kernel->start)
        return refuse(error, name,
                      "it lacks _text, so it is not a kernel's whole table" HINT
                      "give all of /proc/kallsyms");
    return true;
}

bool kallsyms_relocate(Kallsyms *table, const char *name, uint64_t address)
{
    uint64_t old_address = kallsyms_address_of(table, name);
    if (!old_address || old_address == address)
        return old_address;

    Module *kernel = module_at(table, KERNEL);
    uint64_t slide = address - old_address;
    unsigned kept = 0;
    for (size_t i = 0; i < table->symbols->len; i++) {
        Symbol symbol = *symbol_at(table, i);
        // What lies below the text is an offset among a CPU's variables, and does not move.
        bool moves = symbol.address >= kernel->start;
        symbol.address += moves ? slide : 0;
        if (symbol.module == KERNEL)
            g_array_index(table->symbols, Symbol, kept++) = symbol;
    }
    g_array_set_size(table->symbols, kept);
    sort_symbols(table->symbols);
    kernel->start += slide;
    kernel->end += kernel->end ? slide : 0;
    table->init_start += slide;
    table->init_end += slide;
    for (unsigned i = KERNEL + 1; i < table->modules->len; i++)
        module_at(table, i)->start = module_at(table, i)->end = 0;
    return true;
}

// How well a symbol names the code at its address, where several share it. 0 is not at all.
static int rank(const Kallsyms *table, const Symbol *symbol)
{
    static const char *const marker_endings[] = { "_text_start", "_text_end", "_text", "_stext",
                                                  "_sinittext" };
    const char *name = name_of(table, symbol);
    char type = g_ascii_tolower(symbol->type);
    if ((type != 't' && type != 'w') || g_str_equal(name, "_etext"))
        return 0;
    for (size_t i = 0; name[0] == '_' && i < G_N_ELEMENTS(marker_endings); i++) {
        if (g_str_has_suffix(name, marker_endings[i]))
            return 1;
    }
    // A system call's one body has a name for each ABI.
    return g_str_has_prefix(name, "__ia32_") ? 2 : 3;
}

static const Symbol *best_before(const Kallsyms *table, size_t next)
{
    enum {
        MAX_ALIASES = 1024
    };
    const Symbol *best = NULL;
    int best_rank = 1;
    for (size_t i = next; i > 0 && next - i < MAX_ALIASES; i--) {
        const Symbol *symbol = symbol_at(table, i - 1);
        if (symbol->address != symbol_at(table, next - 1)->address)
            break;
        // The kernel lists its own choice first.
        if (rank(table, symbol) >= best_rank) {
            best = symbol;
            best_rank = rank(table, symbol);
        }
    }
    return best;
}

static bool holds(const Module *module, uint64_t address)
{
    return address >= module->start && address < module->end;
}

static bool reaches(const Kallsyms *table, const Symbol *symbol, size_t next, uint64_t address)
{
    const Module *module = module_at(table, symbol->module);
    if (symbol->module == KERNEL && address >= table->init_start && address < table->init_end)
        return true;
    if (module->end)
        return holds(module, address) &&
               (symbol->module == KERNEL || address - symbol->address < MAX_FUNCTION_BYTES);
    const Symbol *following = next < table->symbols->len ? symbol_at(table, next) : NULL;
    if (following && following->module == symbol->module &&
        following->address - symbol->address <= MAX_FUNCTION_BYTES)
        return true;
    if (g_str_equal(module->name, "bpf"))
        return address - symbol->address < MAX_BPF_BYTES;
    return address / PAGE_BYTES == symbol->address / PAGE_BYTES;
}

KernelSymbol kallsyms_find(const Kallsyms *table, uint64_t address)
{
    size_t next =
        count_up_to(&symbol_at(table, 0)->address, table->symbols->len, sizeof(Symbol), address);
    const Symbol *symbol = best_before(table, next);
    if (symbol && reaches(table, symbol, next, address))
        return (KernelSymbol){ name_of(table, symbol), module_at(table, symbol->module)->name,
                               symbol->address };
    for (unsigned i = 0; i < table->modules->len; i++) {
        if (holds(module_at(table, i), address))
            return (KernelSymbol){ .module = module_at(table, i)->name };
    }
    return (KernelSymbol){ 0 };
}
