// Lists the functions of a guest kernel's modules, from the tables that each keeps for kallsyms.
#include "host/guests/memory/kernel.h"

#include <elf.h>

enum {
    MAX_MODULES = 1024,
    MODULE_NAME_BYTES = 56,
    MAX_ALL_BYTES = 32 << 20, // read, and printed
    MAX_NAME_BYTES = 512,
    LINE_BYTES = 24 + MODULE_NAME_BYTES, // at most, beside the name
};

typedef struct {
    const GuestMemory *memory;
    const GuestKernel *kernel;
    GString *text;
    size_t bytes_left;
} Listing;

static bool spend(Listing *listing, uint64_t bytes)
{
    bool is_affordable = bytes <= listing->bytes_left;
    listing->bytes_left = is_affordable ? listing->bytes_left - bytes : 0;
    return is_affordable;
}

// A NUL follows the bytes.
static void *read_bytes(Listing *listing, uint64_t address, uint64_t size)
{
    if (!spend(listing, size))
        return NULL;
    g_autofree char *bytes = g_malloc0(size + 1);
    return guest_memory_read_kernel(listing->memory, &listing->kernel->layout, address, bytes, size)
               ? g_steal_pointer(&bytes)
               : NULL;
}

// The names have no stated size. The last may run on, but not into a page that is not mapped.
static char *read_names(Listing *listing, uint64_t address, const Elf64_Sym *symbols,
                        uint32_t count)
{
    uint64_t last = 0;
    for (uint32_t i = 0; i < count; i++)
        last = MAX(last, symbols[i].st_name);
    char *names = read_bytes(listing, address, last + MAX_NAME_BYTES);
    uint64_t page_rest = GUEST_PAGE_BYTES - (address + last) % GUEST_PAGE_BYTES;
    return names ? names : read_bytes(listing, address, last + page_rest);
}

static void print_module(Listing *listing, uint64_t module)
{
    const GuestMemory *memory = listing->memory;
    const GuestKernel *kernel = listing->kernel;
    uint64_t tables = guest_kernel_load(memory, kernel, module, FIELD_MODULE_SYMBOLS);
    uint32_t count = guest_kernel_load(memory, kernel, tables, FIELD_SYMBOLS_COUNT);
    g_autofree char *module_name =
        read_bytes(listing, module + kernel->fields.offsets[FIELD_MODULE_NAME], MODULE_NAME_BYTES);
    g_autofree Elf64_Sym *symbols =
        read_bytes(listing, guest_kernel_load(memory, kernel, tables, FIELD_SYMBOLS_TABLE),
                   count * sizeof *symbols);
    if (!module_name || !symbols)
        return;
    g_autofree char *names = read_names(
        listing, guest_kernel_load(memory, kernel, tables, FIELD_SYMBOLS_NAMES), symbols, count);

    for (uint32_t i = 0; names && i < count; i++) {
        const char *name = names + symbols[i].st_name;
        size_t length = strnlen(name, MAX_NAME_BYTES);
        // Data is listed too, as it marks where the functions end.
        char type = ELF64_ST_TYPE(symbols[i].st_info) == STT_OBJECT ? 'd' : 't';
        if ((int64_t)symbols[i].st_value < 0 && length < MAX_NAME_BYTES &&
            spend(listing, length + LINE_BYTES))
            guest_symbol_print(listing->text, symbols[i].st_value, type, name, module_name);
    }
}

void guest_kernel_print_modules(const GuestMemory *memory, const GuestKernel *kernel, GString *text)
{
    if (!kernel->fields.has_modules)
        return;
    Listing listing = { memory, kernel, text, MAX_ALL_BYTES };
    uint64_t link = kernel->modules;
    for (int i = 0; i < MAX_MODULES; i++) {
        uint64_t next = guest_load_field(memory, &kernel->layout, link, 0);
        // A link that does not point back is a loop, or a list in the middle of a change.
        if (next == kernel->modules || !next ||
            guest_load_field(memory, &kernel->layout, next, sizeof next) != link)
            return;
        link = next;
        print_module(&listing, link - kernel->fields.offsets[FIELD_MODULE_LIST]);
    }
}

// A new module goes to the head of the list, and gets its lasting tables once it has started.
uint64_t guest_kernel_mark_modules(const GuestMemory *memory, const GuestKernel *kernel)
{
    uint64_t link = guest_load_field(memory, &kernel->layout, kernel->modules, 0);
    if (!kernel->fields.has_modules || link == kernel->modules)
        return 0;
    uint64_t module = link - kernel->fields.offsets[FIELD_MODULE_LIST];
    uint64_t tables = guest_kernel_load(memory, kernel, module, FIELD_MODULE_SYMBOLS);
    uint32_t count = guest_kernel_load(memory, kernel, tables, FIELD_SYMBOLS_COUNT);
    uint64_t name = guest_kernel_load(memory, kernel, module, FIELD_MODULE_NAME);
    return (tables * 31 + count) * 31 + name;
}
