#include "symbols/symbolizer.h"

#include "symbols/debug_file.h"
#include "symbols/file_identity.h"

enum {
    MAX_OFFSETS_AT_ONCE = 4096,
    MAX_REMEMBERED_FILES = 4096,
};

struct Symbolizer {
    Sandbox sandbox;
    Unwinder *unwinder; // NULL until it is needed
    char **debug_dirs;
    GHashTable *without_dwarf; // the FileIdentity of each file whose DWARF was too much
};

Symbolizer *symbolizer_new(char *const *debug_dirs)
{
    Symbolizer *symbolizer = g_new0(Symbolizer, 1);
    symbolizer->debug_dirs = g_strdupv((char **)debug_dirs);
    symbolizer->without_dwarf =
        g_hash_table_new_full(file_identity_hash, file_identity_equal, g_free, NULL);
    return symbolizer;
}

void symbolizer_free(Symbolizer *symbolizer)
{
    g_clear_pointer(&symbolizer->unwinder, unwinder_free);
    sandbox_stop(&symbolizer->sandbox);
    g_strfreev(symbolizer->debug_dirs);
    g_hash_table_unref(symbolizer->without_dwarf);
    g_free(symbolizer);
}

void elf_names_free(ElfNames *names)
{
    g_free(names->build_id);
    g_ptr_array_unref(names->functions);
    g_free(names->distances);
    g_free(names);
}

static bool check_file(Symbolizer *symbolizer, const ElfFile *file, ElfFacts *facts, GError **error)
{
    if (!elf_facts_read(facts, &symbolizer->sandbox, file->fd, false, error))
        return false;
    if (!file->build_id || build_id_matches(file->build_id, facts->build_id))
        return true;
    g_set_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_MISMATCH,
                "its build id is not %s, which the code that ran had", file->build_id);
    return false;
}

bool symbolizer_check(Symbolizer *symbolizer, const ElfFile *file)
{
    g_auto(ElfFacts) facts = { 0 };
    return check_file(symbolizer, file, &facts, NULL);
}

static GVariant *new_numbers(const uint64_t *numbers, size_t count)
{
    return g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, numbers, count, sizeof *numbers);
}

// The files that a request for names brings.
typedef struct {
    int fds[3];
    size_t count;
    bool has_dwarf;
} Sources;

static Sources list_sources(int fd, const DebugFiles *debug)
{
    return (Sources){
        .fds = { fd, debug->debug_fd >= 0 ? debug->debug_fd : fd, debug->shared_fd },
        .count = debug->shared_fd >= 0  ? 3
                 : debug->debug_fd >= 0 ? 2
                                        : 1,
        .has_dwarf = debug->has_dwarf,
    };
}

// Where the DWARF breaks a limit, the symbol tables still serve.
static GVariant *ask_for_names(Symbolizer *symbolizer, const Sources *sources,
                               const uint64_t *offsets, size_t count, GError **error)
{
    Sandbox *sandbox = &symbolizer->sandbox;
    FileIdentity identity = file_identity_of(sources->fds[1]);
    if (sources->has_dwarf && !g_hash_table_contains(symbolizer->without_dwarf, &identity)) {
        GVariant *request = g_variant_new("(b@at)", true, new_numbers(offsets, count));
        GVariant *reply =
            sandbox_ask(sandbox, REQUEST_NAME, request, sources->fds, sources->count, NULL);
        if (reply)
            return reply;
        if (g_hash_table_size(symbolizer->without_dwarf) == MAX_REMEMBERED_FILES)
            g_hash_table_remove_all(symbolizer->without_dwarf);
        g_hash_table_add(symbolizer->without_dwarf, g_memdup2(&identity, sizeof identity));
    }
    GVariant *request = g_variant_new("(b@at)", false, new_numbers(offsets, count));
    return sandbox_ask(sandbox, REQUEST_NAME, request, sources->fds, MIN(sources->count, 2), error);
}

// Sets FUNCTIONS[i] and DISTANCES[i] for each of at most MAX_OFFSETS_AT_ONCE offsets.
static bool name_batch(Symbolizer *symbolizer, const Sources *sources, const uint64_t *offsets,
                       size_t count, char ***functions, uint32_t *distances, GError **error)
{
    MemoKey key;
    bool may_keep = memo_key_init(&key, REQUEST_NAME, sources->fds, sources->count);
    g_autoptr(GArray) unknown = g_array_new(false, false, sizeof(uint64_t));
    for (size_t i = 0; i < count; i++) {
        ReplyBytes kept;
        key.detail = offsets[i];
        if (may_keep && memo_find(symbolizer->sandbox.memo, &key, &kept))
            functions[i] = reply_take_functions(&kept, &distances[i]);
        else
            g_array_append_val(unknown, offsets[i]);
    }
    if (!unknown->len)
        return true;

    g_autoptr(GVariant) reply =
        ask_for_names(symbolizer, sources, (uint64_t *)unknown->data, unknown->len, error);
    if (!reply)
        return false;
    ReplyBytes rest = reply_bytes(reply);
    for (size_t i = 0; i < count; i++) {
        if (functions[i])
            continue;
        ReplyBytes taken = rest;
        functions[i] = reply_take_functions(&rest, &distances[i]);
        taken.size -= rest.size;
        key.detail = offsets[i];
        if (may_keep)
            memo_add(symbolizer->sandbox.memo, &key, taken);
    }
    return true;
}

static ElfNames *name_offsets(Symbolizer *symbolizer, const ElfFile *file, const uint64_t *offsets,
                              size_t count, GError **error)
{
    g_auto(ElfFacts) facts = { 0 };
    if (!check_file(symbolizer, file, &facts, error))
        return NULL;
    g_auto(DebugFiles) debug =
        debug_files_find(&symbolizer->sandbox, file, &facts, symbolizer->debug_dirs);
    Sources sources = list_sources(file->fd, &debug);

    g_autoptr(ElfNames) names = g_new0(ElfNames, 1);
    names->build_id = g_strdup(facts.build_id);
    names->functions = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_ptr_array_set_size(names->functions, (int)count);
    names->distances = g_new0(uint32_t, count);
    for (size_t done = 0; done < count; done += MAX_OFFSETS_AT_ONCE) {
        if (!name_batch(symbolizer, &sources, offsets + done,
                        MIN(count - done, MAX_OFFSETS_AT_ONCE),
                        (char ***)names->functions->pdata + done, names->distances + done, error))
            return NULL;
    }
    return g_steal_pointer(&names);
}

ElfNames *symbolizer_name(Symbolizer *symbolizer, const ElfFile *file, const uint64_t *offsets,
                          size_t count, GError **error)
{
    ElfNames *names = name_offsets(symbolizer, file, offsets, count, error);
    if (!names)
        g_prefix_error(error, "%s: ", file->path);
    return names;
}

static GVariant *ask_for_kernel(Symbolizer *symbolizer, const ElfFile *file, GError **error)
{
    g_auto(ElfFacts) facts = { 0 };
    if (!check_file(symbolizer, file, &facts, error))
        return NULL;
    g_auto(DebugFiles) debug = { -1, -1 };
    if (!facts.has_symtab)
        debug = debug_files_find(&symbolizer->sandbox, file, &facts, symbolizer->debug_dirs);
    return sandbox_ask(&symbolizer->sandbox, REQUEST_KERNEL, g_variant_new(KERNEL_REQUEST),
                       debug.debug_fd >= 0 ? &debug.debug_fd : &file->fd, 1, error);
}

Kallsyms *symbolizer_read_kernel(Symbolizer *symbolizer, const ElfFile *file, GError **error)
{
    g_autoptr(GVariant) reply = ask_for_kernel(symbolizer, file, error);
    if (!reply) {
        g_prefix_error(error, "%s: ", file->path);
        return NULL;
    }
    return kallsyms_parse(g_variant_get_data(reply), g_variant_get_size(reply), file->path, error);
}

int symbolizer_find(Symbolizer *symbolizer, const ElfFile *file, bool needs_code)
{
    return debug_file_open_twin(&symbolizer->sandbox, file, symbolizer->debug_dirs, needs_code);
}

InterpreterFile *symbolizer_find_interpreter(Symbolizer *symbolizer, int fd, GError **error)
{
    g_autoptr(GVariant) reply =
        sandbox_ask_once(&symbolizer->sandbox, REQUEST_INTERPRETER, fd, false, error);
    return reply ? reply_read_interpreter(reply) : NULL;
}

Unwinder *symbolizer_unwinder(Symbolizer *symbolizer)
{
    return symbolizer->unwinder = symbolizer->unwinder ?: unwinder_new(&symbolizer->sandbox);
}
