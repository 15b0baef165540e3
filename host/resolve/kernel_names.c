#include "host/resolve/kernel_names.h"

#include "host/resolve/frame_rows.h"
#include "host/resolve/host_files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct KernelNames {
    GPtrArray *waiting;
    bool has_tried;
    Kallsyms *table;      // NULL if it could not be had
    char *loaded_modules; // when the table was read
    GHashTable *modules;  // their rows, by name
    int64_t epoch;
};

KernelNames *kernel_names_new(void)
{
    KernelNames *names = g_new0(KernelNames, 1);
    names->waiting = g_ptr_array_new_with_free_func((GDestroyNotify)frame_job_free);
    names->modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return names;
}

void kernel_names_free(KernelNames *names)
{
    g_ptr_array_unref(names->waiting);
    kallsyms_free(names->table);
    g_free(names->loaded_modules);
    g_hash_table_unref(names->modules);
    g_free(names);
}

// The name and address of each module, without the counts of users that change all the time.
static char *list_loaded_modules(void)
{
    g_autofree char *text = NULL;
    GString *list = g_string_new(NULL);
    g_file_get_contents("/proc/modules", &text, NULL, NULL);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        g_string_append_printf(list, "%.*s%s\n", (int)strcspn(line, " "), line,
                               strstr(line, " 0x") ?: "");
    return g_string_free(list, false);
}

static Kallsyms *read_running_kernel(GError **error)
{
    int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_FAILED, "/proc/kallsyms: %s",
                    g_strerror(errno));
        return NULL;
    }
    Kallsyms *table = kallsyms_read(fd, "/proc/kallsyms", error);
    close(fd);
    fd = table ? open("/proc/modules", O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0) {
        kallsyms_read_modules(table, fd, "/proc/modules", NULL);
        close(fd);
    }
    return table;
}

static Kallsyms *read_vmlinux(const Round *round, GError **error)
{
    g_autoptr(Root) host = root_new("/", NULL);
    ElfFile file = { -1, "/boot/vmlinux", round->naming->kernel_build_id, open_in_root, host };
    file.fd = symbolizer_find(round->symbolizer, &file, false);
    if (file.fd < 0) {
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_MISMATCH,
                    "the traced kernel: no kernel here has its build id, %s" HINT
                    "install its debug package, or give --debug-dir a folder with its vmlinux",
                    file.build_id);
        return NULL;
    }
    Kallsyms *table = symbolizer_read_kernel(round->symbolizer, &file, error);
    close(file.fd);
    return table;
}

static Kallsyms *read_traced_kernel(const Round *round, GError **error)
{
    const Naming *naming = round->naming;
    if (!naming->kernel_build_id || !naming->kernel_symbol || !naming->kernel_address) {
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_MISMATCH,
                    "the traced kernel: the trace lacks its build id or its address" HINT
                    "record as root, to a file, and without --no-buildid");
        return NULL;
    }
    g_autofree char *running = running_kernel_build_id();
    g_autoptr(Kallsyms) table =
        g_strcmp0(running, naming->kernel_build_id) == 0 ? read_running_kernel(NULL) : NULL;
    if (!table && !(table = read_vmlinux(round, error)))
        return NULL;
    if (kallsyms_relocate(table, naming->kernel_symbol, naming->kernel_address))
        return g_steal_pointer(&table);
    g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_MISMATCH, "the traced kernel: it has no %s",
                naming->kernel_symbol);
    return NULL;
}

static bool needs_modules(const KernelNames *names)
{
    for (unsigned i = 0; names->table && i < names->waiting->len; i++) {
        const FrameJob *job = names->waiting->pdata[i];
        if (g_strcmp0(kallsyms_find(names->table, job->address).module, "kernel") != 0)
            return true;
    }
    return false;
}

static void update_table(KernelNames *names, const Round *round)
{
    bool is_offline = round->naming->is_offline;
    if (names->has_tried && (is_offline || !needs_modules(names)))
        return;
    g_autofree char *loaded = list_loaded_modules();
    if (g_strcmp0(loaded, names->loaded_modules) == 0)
        return;
    names->has_tried = true;
    g_free(names->loaded_modules);
    names->loaded_modules = g_steal_pointer(&loaded);

    g_autoptr(GError) error = NULL;
    kallsyms_free(names->table);
    names->table = is_offline ? read_traced_kernel(round, &error) : read_running_kernel(&error);
    if (!names->table)
        naming_warn(round->naming, error);
}

static RowId module_row(KernelNames *names, Writer *writer, const char *module)
{
    RowId id = (RowId)(intptr_t)g_hash_table_lookup(names->modules, module);
    if (id)
        return id;
    g_autofree char *name = g_strdup_printf("[%s]", module);
    id = module_row_add(writer, &(ModuleRow){ .name = name });
    g_hash_table_insert(names->modules, g_strdup(module), (void *)(intptr_t)id);
    return id;
}

static KernelSymbol find_symbol(const KernelNames *names, const FrameJob *job, bool is_offline)
{
    if (job->region.backing)
        return (KernelSymbol){ job->region.backing->path, "bpf" };
    KernelSymbol symbol = { 0 };
    if (names->table)
        symbol = kallsyms_find(names->table, job->address);
    // A build id vouches for the kernel alone, not for what has been loaded into it since.
    if (is_offline && g_strcmp0(symbol.module, "kernel") != 0)
        return (KernelSymbol){ 0 };
    return symbol;
}

static void put_names(KernelNames *names, Writer *writer, bool is_offline)
{
    Figure unnamed = 0;
    for (unsigned i = 0; i < names->waiting->len; i++) {
        const FrameJob *job = names->waiting->pdata[i];
        KernelSymbol symbol = find_symbol(names, job, is_offline);
        RowId module = module_row(names, writer, symbol.module ?: "kernel");
        frame_row_name(writer, &(FrameName){ job->frame, module, UNKNOWN, symbol.function });
        unnamed += !symbol.function;
    }
    if (unnamed)
        writer_count(writer, UNNAMED_ADDRESSES, unnamed);
}

bool kernel_names_run(KernelNames *names, const Round *round)
{
    for (unsigned i = 0; i < round->frames->len; i++)
        g_ptr_array_add(names->waiting, g_steal_pointer(&round->frames->pdata[i]));
    if (!round->is_naming_due || !names->waiting->len)
        return names->waiting->len;

    update_table(names, round);
    if (names->epoch != round->epoch)
        g_hash_table_remove_all(names->modules);
    names->epoch = round->epoch;
    Writer *writer = naming_borrow_writer(round->naming);
    if (writer) {
        put_names(names, writer, round->naming->is_offline);
        naming_return_writer(round->naming);
    }
    g_ptr_array_set_size(names->waiting, 0);
    return false;
}
