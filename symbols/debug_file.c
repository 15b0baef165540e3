#include "symbols/debug_file.h"

#include "mapping/root.h"
#include "symbols/debuginfod.h"

#include <unistd.h>

#define SYSTEM_FOLDER "/usr/lib/debug"

enum {
    PERF_BUILD_ID_DIGITS = 40,
};

bool build_id_matches(const char *wanted, const char *own)
{
    if (!own || strlen(wanted) != PERF_BUILD_ID_DIGITS)
        return g_strcmp0(wanted, own) == 0;
    size_t shared = MIN(strlen(own), PERF_BUILD_ID_DIGITS);
    return strncmp(wanted, own, shared) == 0 && !wanted[shared + strspn(wanted + shared, "0")];
}

// Linkers make ids of whole 32-bit words.
static char *unpad_build_id(const char *id)
{
    size_t length = strlen(id);
    if (length != PERF_BUILD_ID_DIGITS)
        return g_strdup(id);
    while (length > 8 && strspn(id + length - 8, "0") >= 8)
        length -= 8;
    return g_strndup(id, length);
}

// A build id becomes part of a path, so it must be what it claims to be.
static bool is_build_id(const char *text)
{
    return text && strlen(text) > 2 && !text[strspn(text, "0123456789abcdef")];
}

bool elf_facts_read(ElfFacts *facts, Sandbox *sandbox, int fd, bool wants_crc, GError **error)
{
    *facts = (ElfFacts){ 0 };
    g_autoptr(GVariant) reply = sandbox_ask_once(sandbox, REQUEST_DESCRIBE, fd, wants_crc, error);
    if (reply)
        reply_read_facts(reply, facts);
    return reply;
}

typedef struct {
    Sandbox *sandbox;
    const ElfFile *file;
    const char *build_id;
    uint32_t crc;       // counts only where there is no build id
    bool needs_code;    // the program itself is wanted, not its debug file
    GPtrArray *in_root; // the paths to try
    GPtrArray *on_host;
} Search;

static void search_clear(Search *search)
{
    g_ptr_array_unref(search->in_root);
    g_ptr_array_unref(search->on_host);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Search, search_clear)

static void add_by_build_id(GPtrArray *paths, const char *folder, const Search *search)
{
    if (!is_build_id(search->build_id))
        return;
    g_autofree char *id = unpad_build_id(search->build_id);
    g_ptr_array_add(paths, g_strdup_printf("%s/.build-id/%.2s/%s%s", folder, id, id + 2,
                                           search->needs_code ? "" : ".debug"));
}

// The caches of perf and of debuginfod.
static void add_from_caches(GPtrArray *paths, const char *folder, const Search *search)
{
    const char *id = search->build_id;
    if (!is_build_id(id))
        return;
    g_ptr_array_add(paths, g_strdup_printf("%s/.build-id/%.2s/%s/%s", folder, id, id + 2,
                                           search->needs_code ? "elf" : "debug"));
    g_autofree char *unpadded = unpad_build_id(id);
    g_ptr_array_add(paths, g_strdup_printf("%s/%s/%s", folder, unpadded,
                                           search->needs_code ? "executable" : "debuginfo"));
}

// PATH is a tenant's word, and must not lead out of the folder.
static void add_by_path(GPtrArray *paths, const char *folder, const char *path)
{
    g_autofree char *inner = g_canonicalize_filename(path, "/");
    g_ptr_array_add(paths, g_build_filename(folder, inner, NULL));
    if (strrchr(inner, '/') != inner)
        g_ptr_array_add(paths, g_build_filename(folder, strrchr(inner, '/'), NULL));
}

// PATH is where the file would be if it lay beside the program.
static Search search_start(Search search, const char *path, char *const *folders)
{
    search.in_root = g_ptr_array_new_with_free_func(g_free);
    search.on_host = g_ptr_array_new_with_free_func(g_free);
    add_by_build_id(search.in_root, SYSTEM_FOLDER, &search);
    for (; folders && *folders; folders++) {
        g_autofree char *folder = g_canonicalize_filename(*folders, NULL);
        add_by_build_id(search.on_host, folder, &search);
        add_from_caches(search.on_host, folder, &search);
        add_by_path(search.on_host, folder, path);
    }
    return search;
}

// Takes over FD, and keeps it open only if it is the file that is sought.
static bool accept_file(const Search *search, int fd, ElfFacts *facts)
{
    if (fd < 0)
        return false;
    if (elf_facts_read(facts, search->sandbox, fd, !search->build_id, NULL) &&
        (search->needs_code || facts->has_symtab || facts->has_dwarf) &&
        (search->build_id ? build_id_matches(search->build_id, facts->build_id)
                          : facts->crc == search->crc))
        return true;
    elf_facts_clear(facts);
    close(fd);
    return false;
}

static int fetch_file(const Search *search, ElfFacts *facts)
{
    g_autofree char *id = is_build_id(search->build_id) ? unpad_build_id(search->build_id) : NULL;
    g_autofree char *path = id ? debuginfod_fetch(id, search->needs_code) : NULL;
    g_autoptr(Root) host = path ? root_new("/", NULL) : NULL;
    int fd = host ? root_open(host, path, NULL) : -1;
    return accept_file(search, fd, facts) ? fd : -1;
}

static int search_run(const Search *search, ElfFacts *facts)
{
    const ElfFile *file = search->file;
    for (unsigned i = 0; file->open && i < search->in_root->len; i++) {
        int fd = file->open(search->in_root->pdata[i], file->root);
        if (accept_file(search, fd, facts))
            return fd;
    }
    g_autoptr(Root) host = search->on_host->len ? root_new("/", NULL) : NULL;
    for (unsigned i = 0; host && i < search->on_host->len; i++) {
        int fd = root_open(host, search->on_host->pdata[i], NULL);
        if (accept_file(search, fd, facts))
            return fd;
    }
    return fetch_file(search, facts);
}

static int open_debug_file(Search wanted, const ElfFacts *program, char *const *folders,
                           ElfFacts *facts)
{
    if (!program->build_id && !program->link)
        return -1;
    g_autofree char *home = g_path_get_dirname(wanted.file->path);
    g_autofree char *path = program->link ? g_build_filename(home, program->link, NULL)
                                          : g_strconcat(wanted.file->path, ".debug", NULL);
    wanted.build_id = program->build_id;
    wanted.crc = program->link_crc;
    g_auto(Search) search = search_start(wanted, path, folders);
    if (program->link) {
        g_ptr_array_add(search.in_root, g_strdup(path));
        g_ptr_array_add(search.in_root, g_build_filename(home, ".debug", program->link, NULL));
        g_ptr_array_add(search.in_root, g_build_filename(SYSTEM_FOLDER, path, NULL));
    }
    return search_run(&search, facts);
}

static int open_shared_file(Search wanted, const ElfFacts *user, char *const *folders)
{
    if (!user->shared_path || !user->shared_build_id)
        return -1;
    g_autofree char *program = g_canonicalize_filename(wanted.file->path, "/");
    g_autofree char *home = g_path_get_dirname(program);
    // Distributions keep these files in one place, and often link to them by relative paths.
    const char *in_system = strstr(user->shared_path, "/.dwz/");
    wanted.build_id = user->shared_build_id;
    g_auto(Search) search = search_start(wanted, in_system ?: user->shared_path, folders);
    g_ptr_array_add(search.in_root, in_system ? g_strconcat(SYSTEM_FOLDER, in_system, NULL)
                                              : g_canonicalize_filename(user->shared_path, home));
    g_auto(ElfFacts) facts = { 0 };
    return search_run(&search, &facts);
}

DebugFiles debug_files_find(Sandbox *sandbox, const ElfFile *file, const ElfFacts *facts,
                            char *const *folders)
{
    Search wanted = { .sandbox = sandbox, .file = file };
    g_auto(ElfFacts) debug = { 0 };
    DebugFiles files = { -1, -1 };
    if (!facts->has_symtab || !facts->has_dwarf)
        files.debug_fd = open_debug_file(wanted, facts, folders, &debug);
    files.shared_fd = open_shared_file(wanted, debug.has_dwarf ? &debug : facts, folders);
    files.has_dwarf = debug.has_dwarf || facts->has_dwarf;
    return files;
}

void debug_files_clear(DebugFiles *files)
{
    if (files->debug_fd >= 0)
        close(files->debug_fd);
    if (files->shared_fd >= 0)
        close(files->shared_fd);
}

int debug_file_open_twin(Sandbox *sandbox, const ElfFile *file, char *const *folders,
                         bool needs_code)
{
    Search wanted = { sandbox, file, file->build_id, .needs_code = needs_code };
    g_auto(Search) search = search_start(wanted, file->path, folders);
    g_ptr_array_insert(search.in_root, 0, g_strdup(file->path));
    g_auto(ElfFacts) facts = { 0 };
    return search_run(&search, &facts);
}
