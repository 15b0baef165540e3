// Lists the functions of a guest kernel's modules, from the tables that each keeps for kallsyms,
// and its BPF programs.
#include "host/guests/memory/kernel.h"

#include <elf.h>

enum {
    MAX_MODULES = 1024,
    MAX_BPF_PROGRAMS = 4096,
    BPF_NAME_BYTES = 128,
    LIST_PREVIOUS = 8,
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

// The addresses of up to MOST objects, which hang from HEAD by their FIELD.
static GArray *read_list(const GuestMemory *memory, const GuestKernel *kernel, uint64_t head,
                         GuestField field, unsigned most)
{
    GArray *objects = g_array_new(false, false, sizeof(uint64_t));
    for (uint64_t link = head; objects->len < most;) {
        uint64_t next = guest_load_field(memory, &kernel->layout, link, 0);
        // A link that does not point back is a loop, or a list in the middle of a change.
        if (next == head || !next ||
            guest_load_field(memory, &kernel->layout, next, LIST_PREVIOUS) != link)
            break;
        link = next;
        uint64_t object = link - kernel->fields.offsets[field];
        g_array_append_val(objects, object);
    }
    return objects;
}

GArray *guest_kernel_list_modules(const GuestMemory *memory, const GuestKernel *kernel)
{
    return read_list(memory, kernel, kernel->modules, FIELD_MODULE_LIST,
                     kernel->fields.has_modules ? MAX_MODULES : 0);
}

static void print_bpf_programs(const GuestMemory *memory, const GuestKernel *kernel, GString *text)
{
    g_autoptr(GArray) programs = read_list(memory, kernel, kernel->bpf_kallsyms, FIELD_BPF_LIST,
                                           kernel->fields.has_bpf_names ? MAX_BPF_PROGRAMS : 0);
    for (unsigned i = 0; i < programs->len; i++) {
        uint64_t program = g_array_index(programs, uint64_t, i);
        char name[BPF_NAME_BYTES];
        if (guest_kernel_read_string(memory, kernel,
                                     program + kernel->fields.offsets[FIELD_BPF_NAME], name,
                                     sizeof name))
            guest_symbol_print(text, guest_kernel_load(memory, kernel, program, FIELD_BPF_START),
                               't', name, "bpf");
    }
}

void guest_kernel_print_modules(const GuestMemory *memory, const GuestKernel *kernel, GString *text)
{
    Listing listing = { memory, kernel, text, MAX_ALL_BYTES };
    g_autoptr(GArray) modules = guest_kernel_list_modules(memory, kernel);
    for (unsigned i = 0; i < modules->len; i++)
        print_module(&listing, g_array_index(modules, uint64_t, i));
    print_bpf_programs(memory, kernel, text);
}

// A new module goes to the head of the list, and gets its lasting tables once it has started.
static uint64_t mark_modules(const GuestMemory *memory, const GuestKernel *kernel)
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

// A new program goes to the end of its list. Its name has a hash of its code after "bpf_prog_".
static uint64_t mark_bpf_programs(const GuestMemory *memory, const GuestKernel *kernel)
{
    uint64_t link = guest_load_field(memory, &kernel->layout, kernel->bpf_kallsyms, LIST_PREVIOUS);
    if (!kernel->fields.has_bpf_names || link == kernel->bpf_kallsyms)
        return 0;
    uint64_t program = link - kernel->fields.offsets[FIELD_BPF_LIST];
    return guest_kernel_load(memory, kernel, program, FIELD_BPF_START) * 31 +
           guest_kernel_load(memory, kernel, program + sizeof link, FIELD_BPF_NAME);
}

uint64_t guest_kernel_mark_modules(const GuestMemory *memory, const GuestKernel *kernel)
{
    return mark_modules(memory, kernel) ^ mark_bpf_programs(memory, kernel);
}
