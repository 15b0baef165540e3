#include "host/guests/symbols/kernel_tables.h"

#include "host/guests/symbols/proc_text.h"
#include "symbols/symbolizer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

// Where x86-64 may put the kernel's own text. Modules lie above.
#define IMAGE_START UINT64_C(0xffffffff80000000)
#define IMAGE_END UINT64_C(0xffffffffc0000000)

enum {
    MAX_KALLSYMS_BYTES = 64 << 20,
    MAX_MODULES_BYTES = 1 << 20,
    MIN_FIT_ADDRESSES = 8,
};

struct KernelTables {
    Kallsyms *running; // may be NULL if there is an image
    Kallsyms *image;   // from a vmlinux, or NULL
    bool is_unplaced;  // nothing has said where KASLR put the image
    char *modules;     // see proc_text_summarize_modules()
};

static int open_copy(const char *path, GError **error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno), "%s: %s", path,
                    g_strerror(errno));
    return fd;
}

// These take over FD, and fail quietly if it is -1.

static Kallsyms *read_image(int fd, const char *name, GError **error)
{
    if (fd < 0)
        return NULL;
    g_autoptr(Symbolizer) symbolizer = symbolizer_new(NULL);
    Kallsyms *table = symbolizer_read_kernel(symbolizer, &(ElfFile){ fd, name }, error);
    close(fd);
    return table;
}

static bool read_symbols(KernelTables *kernel, int fd, const char *name, GError **error)
{
    if (fd < 0)
        return false;
    g_autoptr(GError) fault = NULL;
    kernel->running = kallsyms_read(fd, name, &fault);
    if (g_error_matches(fault, SYMBOLS_ERROR, SYMBOLS_ERROR_IS_ELF)) {
        kernel->image = read_image(fd, name, error);
        return kernel->image != NULL;
    }
    close(fd);
    if (fault)
        g_propagate_error(error, g_steal_pointer(&fault));
    return kernel->running != NULL;
}

static bool read_modules(KernelTables *kernel, int fd, const char *name, GError **error)
{
    if (fd < 0)
        return false;
    bool is_read = kallsyms_read_modules(kernel->running ?: kernel->image, fd, name, error);
    close(fd);
    return is_read;
}

static bool read_root(KernelTables *kernel, GuestFiles *files, GError **error)
{
    // A kernel may have been built without modules.
    g_autofree char *modules = guest_files_read(files, "proc/modules", MAX_MODULES_BYTES, NULL);
    int fd = guest_files_fetch(files, "proc/kallsyms", MAX_KALLSYMS_BYTES, error);
    if (!read_symbols(kernel, fd, "proc/kallsyms", error))
        return false;
    if (modules)
        kallsyms_parse_modules(kernel->running ?: kernel->image, modules);
    kernel->modules = proc_text_summarize_modules(modules);
    return true;
}

static bool has_same_text_size(const Kallsyms *running, const Kallsyms *image)
{
    uint64_t running_end = kallsyms_address_of(running, "_etext");
    uint64_t image_end = kallsyms_address_of(image, "_etext");
    return !running_end || !image_end || running_end == image_end;
}

// An image of some other kernel is dropped: it may be meant for another guest.
static void place_image(KernelTables *kernel)
{
    kernel->is_unplaced = !kernel->running;
    if (!kernel->image || !kernel->running)
        return;
    if (!kallsyms_relocate(kernel->image, "_text", kallsyms_address_of(kernel->running, "_text")) ||
        !has_same_text_size(kernel->running, kernel->image))
        g_clear_pointer(&kernel->image, kallsyms_free);
}

KernelTables *kernel_tables_read(GuestFiles *files, const GuestOptions *options, GError **error)
{
    g_autoptr(KernelTables) kernel = g_new0(KernelTables, 1);
    const char *kallsyms = files ? NULL : options->kallsyms;
    const char *modules = files ? NULL : options->modules;
    const char *vmlinux = options->vmlinux;
    if (files && !read_root(kernel, files, error))
        return NULL;
    if (kallsyms && !read_symbols(kernel, open_copy(kallsyms, error), kallsyms, error))
        return NULL;
    if (vmlinux && !kernel->image &&
        !(kernel->image = read_image(open_copy(vmlinux, error), vmlinux, error)))
        return NULL;
    if (!kernel->running && !kernel->image) {
        g_set_error(error, GUEST_ERROR, GUEST_ERROR_FAILED,
                    "--guestmodules alone names no function" HINT "give --guestkallsyms too");
        return NULL;
    }
    place_image(kernel);
    if (modules && !read_modules(kernel, open_copy(modules, error), modules, error))
        return NULL;
    return g_steal_pointer(&kernel);
}

KernelTables *kernel_tables_parse(GBytes *kallsyms, GError **error)
{
    size_t size;
    const void *text = g_bytes_get_data(kallsyms, &size);
    KernelTables kernel = { kallsyms_parse(text, size, "the kallsyms in its memory", error) };
    return kernel.running ? g_memdup2(&kernel, sizeof kernel) : NULL;
}

void kernel_tables_free(KernelTables *kernel)
{
    g_clear_pointer(&kernel->running, kallsyms_free);
    g_clear_pointer(&kernel->image, kallsyms_free);
    g_free(kernel->modules);
    g_free(kernel);
}

static KernelSymbol find(const KernelTables *kernel, uint64_t address)
{
    KernelSymbol symbol = { 0 };
    if (kernel->image)
        symbol = kallsyms_find(kernel->image, address);
    return symbol.function || !kernel->running ? symbol : kallsyms_find(kernel->running, address);
}

static bool is_in_image_area(uint64_t address)
{
    return address >= IMAGE_START && address < IMAGE_END;
}

bool kernel_tables_are_stale(const KernelTables *kernel, GuestFiles *files, const GArray *requests)
{
    bool matters = false;
    for (guint i = 0; i < requests->len && kernel->modules && !matters; i++) {
        uint64_t address = g_array_index(requests, SymbolRequest, i).address;
        matters = g_strcmp0(find(kernel, address).module, "kernel") != 0;
    }
    if (!matters)
        return false;
    g_autofree char *text = guest_files_read(files, "proc/modules", MAX_MODULES_BYTES, NULL);
    g_autofree char *modules = proc_text_summarize_modules(text);
    return g_strcmp0(modules, kernel->modules) != 0;
}

bool kernel_tables_check_fit(const KernelTables *kernel, const GArray *requests, GError **error)
{
    unsigned count = 0, misses = 0;
    for (guint i = 0; i < requests->len; i++) {
        uint64_t address = g_array_index(requests, SymbolRequest, i).address;
        count += is_in_image_area(address);
        misses += is_in_image_area(address) && !find(kernel, address).module;
    }
    if (count < MIN_FIT_ADDRESSES || misses <= count / 2)
        return true;
    g_set_error(error, GUEST_ERROR, GUEST_ERROR_FAILED,
                "its kernel does not lie where the symbols given have it (KASLR)" HINT "%s",
                kernel->is_unplaced
                    ? "add --guestkallsyms, with a copy of its /proc/kallsyms from this boot"
                    : "they are of another guest or boot; give each its own with --guest-root");
    return false;
}

void kernel_tables_resolve(const KernelTables *kernel, const GArray *requests, bool is_inferred,
                           const GuestSink *sink)
{
    for (guint i = 0; i < requests->len; i++) {
        const SymbolRequest *request = &g_array_index(requests, SymbolRequest, i);
        KernelSymbol symbol = find(kernel, request->address);
        if (!symbol.module)
            continue;
        g_autofree char *module = g_strdup_printf("[%s]", symbol.module);
        sink->deliver(sink->data, request,
                      &(SymbolResult){ .module = module,
                                       .file_offset = UNKNOWN,
                                       .function = symbol.function,
                                       .is_inferred = is_inferred || kernel->is_unplaced });
    }
}
