#include "host/resolve/kernel_symbols.h"

#include "host/resolve/frame_rows.h"
#include "host/resolve/host_files.h"
#include "symbols/program_sizes.h"

#include <malloc.h>
#include <unistd.h>

struct KernelSymbols {
    GPtrArray *waiting;
    bool has_tried;
    Kallsyms *table;           // NULL if it could not be had
    KernelModules *loaded;     // all the time that the table was being read
    unsigned record_losses;    // by then
    GHashTable *modules;       // their rows, by name
    GHashTable *program_sizes; // from just before the table; NULL for a trace
    int64_t epoch;
};

KernelSymbols *kernel_symbols_new(void)
{
    KernelSymbols *names = g_new0(KernelSymbols, 1);
    names->waiting = g_ptr_array_new_with_free_func((GDestroyNotify)frame_job_free);
    names->modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return names;
}

void kernel_symbols_free(KernelSymbols *names)
{
    g_ptr_array_unref(names->waiting);
    kallsyms_free(names->table);
    g_clear_pointer(&names->loaded, kernel_modules_unref);
    g_clear_pointer(&names->program_sizes, g_hash_table_unref);
    g_hash_table_unref(names->modules);
    g_free(names);
}

static Kallsyms *read_vmlinux(const Batch *batch, GError **error)
{
    g_autoptr(Root) host = root_new("/", NULL);
    ElfFile file = { -1, "/boot/vmlinux", batch->naming->kernel_build_id, open_in_root, host };
    file.fd = symbolizer_find(batch->symbolizer, &file, false);
    if (file.fd < 0) {
        naming_miss_file(batch->naming, "[kernel]", file.build_id);
        return NULL;
    }
    Kallsyms *table = symbolizer_read_kernel(batch->symbolizer, &file, error);
    close(file.fd);
    return table;
}

static Kallsyms *read_traced_kernel(const Batch *batch, GError **error)
{
    const Naming *naming = batch->naming;
    if (!naming->kernel_build_id) {
        naming_miss_file(batch->naming, "[kernel]", NULL);
        return NULL;
    }
    if (!naming->kernel_address) {
        g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_MISMATCH,
                    "the traced kernel: the trace lacks its address" HINT "record as root");
        return NULL;
    }
    g_autofree char *running = running_kernel_build_id();
    g_autoptr(Kallsyms) table =
        g_strcmp0(running, naming->kernel_build_id) == 0 ? kallsyms_read_running(NULL) : NULL;
    if (!table && !(table = read_vmlinux(batch, error)))
        return NULL;
    if (kallsyms_relocate(table, naming->kernel_symbol, naming->kernel_address))
        return g_steal_pointer(&table);
    g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_MISMATCH, "the traced kernel: it has no %s",
                naming->kernel_symbol);
    return NULL;
}

static void read_table(KernelSymbols *names, const Batch *batch)
{
    names->has_tried = true;
    names->record_losses = batch->naming->record_losses;
    kallsyms_free(names->table);
    g_clear_pointer(&names->loaded, kernel_modules_unref);
    g_clear_pointer(&names->program_sizes, g_hash_table_unref);

    g_autoptr(GError) error = NULL;
    g_autoptr(KernelModules) before = kernel_modules_read();
    if (batch->naming->is_offline) {
        names->table = read_traced_kernel(batch, &error);
    } else {
        names->program_sizes = program_sizes_read();
        names->table = kallsyms_read_running(&error);
    }
    malloc_trim(0); // as it grew, the table left as much again in freed blocks
    g_autoptr(KernelModules) after = kernel_modules_read();
    names->loaded = kernel_modules_intersect(before, after);
    if (error)
        naming_warn(batch->naming, 0, error);
}

// Whether the table knows all that the kernel had at that address when it was sampled.
static bool is_table_enough(const KernelSymbols *names, const FrameJob *job, const Naming *naming)
{
    if (!names->table || !job->modules || job->region.backing)
        return names->has_tried;
    const char *module = kallsyms_find(names->table, job->address).module;
    if (g_strcmp0(module, "kernel") == 0)
        return true;
    bool may_be_bpf = !module || g_str_equal(module, "bpf");
    return kernel_modules_include(names->loaded, job->modules) &&
           (!may_be_bpf || names->record_losses == naming->record_losses);
}

static RowId module_row(KernelSymbols *names, Writer *writer, const char *module)
{
    RowId id = (RowId)(intptr_t)g_hash_table_lookup(names->modules, module);
    if (id)
        return id;
    g_autofree char *name = g_strdup_printf("[%s]", module);
    id = module_row_add(writer, &(ModuleRow){ .name = name });
    g_hash_table_insert(names->modules, g_strdup(module), (void *)(intptr_t)id);
    return id;
}

// A program that is being freed is still in the table, but has no size, and so vouches for nothing.
static bool is_past_program(const KernelSymbols *names, KernelSymbol symbol, uint64_t address)
{
    size_t size =
        GPOINTER_TO_SIZE(g_hash_table_lookup(names->program_sizes, GSIZE_TO_POINTER(symbol.start)));
    return g_str_has_prefix(symbol.function ?: "", "bpf_prog_") && address - symbol.start >= size;
}

// Whether the symbol's code was there when the address was sampled. Modules and BPF programs take
// each other's places.
static bool was_loaded(KernelSymbols *names, const FrameJob *job, Naming *naming,
                       KernelSymbol symbol)
{
    if (g_str_equal(symbol.module, "kernel"))
        return true;
    // A trace's build id vouches for the kernel alone, not for what has been loaded into it since.
    if (!job->modules)
        return false;
    // These are pages that ftrace and kprobes have written.
    if (!g_str_equal(symbol.module, "bpf") && !g_str_has_prefix(symbol.module, "__builtin__"))
        return kernel_modules_share(names->loaded, job->modules, symbol.module);
    if (is_past_program(names, symbol, job->address))
        return false;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&naming->programs_lock);
    return !g_hash_table_contains(naming->recorded_programs, GSIZE_TO_POINTER(symbol.start));
}

static KernelSymbol find_symbol(KernelSymbols *names, const FrameJob *job, Naming *naming)
{
    if (job->region.backing)
        return (KernelSymbol){ job->region.backing->path, "bpf" };
    const Region *traced_module = regions_find(naming->traced_modules, job->address);
    if (traced_module)
        return (KernelSymbol){ .module = traced_module->backing->path };
    KernelSymbol symbol = { 0 };
    if (names->table)
        symbol = kallsyms_find(names->table, job->address);
    return symbol.module && was_loaded(names, job, naming, symbol) ? symbol : (KernelSymbol){ 0 };
}

// Names the frames that wait, or with no IS_FINAL those for which the table is enough.
static void put_names(KernelSymbols *names, Naming *naming, bool is_final)
{
    Writer *writer = naming_borrow_writer(naming);
    if (!writer) {
        g_ptr_array_set_size(names->waiting, 0);
        return;
    }
    Figure unnamed = 0;
    for (unsigned i = names->waiting->len; i-- > 0;) {
        const FrameJob *job = names->waiting->pdata[i];
        if (!is_final && !is_table_enough(names, job, naming))
            continue;
        KernelSymbol symbol = find_symbol(names, job, naming);
        RowId module = module_row(names, writer, symbol.module ?: "kernel");
        frame_row_name(writer, &(FrameName){ job->frame, module, UNKNOWN, symbol.function });
        unnamed += !symbol.function;
        g_ptr_array_remove_index_fast(names->waiting, i);
    }
    if (unnamed)
        writer_count(writer, UNNAMED_ADDRESSES, unnamed);
    naming_return_writer(naming);
}

bool kernel_symbols_run(KernelSymbols *names, const Batch *batch)
{
    for (unsigned i = 0; i < batch->frames->len; i++)
        g_ptr_array_add(names->waiting, g_steal_pointer(&batch->frames->pdata[i]));
    if (!batch->is_naming_due || !names->waiting->len)
        return names->waiting->len;

    if (names->epoch != batch->epoch)
        g_hash_table_remove_all(names->modules);
    names->epoch = batch->epoch;
    // The old table goes first, since only it knows the modules that have gone.
    put_names(names, batch->naming, false);
    if (names->waiting->len) {
        read_table(names, batch);
        put_names(names, batch->naming, true);
    }
    return false;
}
