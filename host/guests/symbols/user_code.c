#include "host/guests/symbols/user_code.h"

#include "host/guests/access/access_options.h"
#include "host/guests/symbols/process_maps.h"
#include "symbols/jit_map.h"
#include "symbols/symbolizer.h"

#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_KEPT_BYTES = 16 << 20,
    MAX_KEPT_FILES = 32,
};

struct GuestUser {
    char **debug_dirs;
    GHashTable *kept; // a file and its stamp -> the descriptor of a copy
    size_t kept_bytes;
};

// The requests that fall in one file, or in one process's own memory.
typedef struct {
    GuestMapping mapping; // any one of its mappings; with no PID if the requests gave the path
    GuestStamp stamp;     // if they did
    GPtrArray *requests;
    GArray *offsets;
} Group;

typedef struct {
    GuestUser *user;
    GuestFiles *files;
    const GuestSink *sink;
    Symbolizer *symbolizer;
    const Group *group; // the one being resolved
    int has_own_root;   // of its process; -1 until it is needed
} Job;

static void close_kept(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

GuestUser *guest_user_new(char **debug_dirs)
{
    GuestUser *user = g_new0(GuestUser, 1);
    user->debug_dirs = debug_dirs;
    user->kept = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_kept);
    return user;
}

void guest_user_free(GuestUser *user)
{
    g_hash_table_unref(user->kept);
    g_free(user);
}

static void group_free(void *data)
{
    Group *group = data;
    g_ptr_array_unref(group->requests);
    g_array_unref(group->offsets);
    g_free(group);
}

static void add_to_group(GHashTable *groups, const GuestMapping *mapping, SymbolRequest *request,
                         uint64_t offset)
{
    g_autofree char *key = guest_stamp_key(mapping->key, request->stamp);
    Group *group = g_hash_table_lookup(groups, key);
    if (!group) {
        group = g_new(Group, 1);
        *group = (Group){ *mapping, request->stamp, g_ptr_array_new(),
                          g_array_new(false, false, sizeof offset) };
        g_hash_table_insert(groups, g_steal_pointer(&key), group);
    }
    g_ptr_array_add(group->requests, request);
    g_array_append_val(group->offsets, offset);
}

// Where the root has the group's file, and the stamp that it must have there; or NULL.
static char *find_file(const Job *job, GuestStamp *stamp, GError **error)
{
    const GuestMapping *mapping = &job->group->mapping;
    if (mapping->pid)
        return guest_process_find_mapped(job->files, mapping, stamp, error);
    *stamp = job->group->stamp;
    if (stamp->size > 0)
        return g_strdup(mapping->path);
    g_set_error(error, GUEST_ERROR, GUEST_ERROR_CHANGED,
                "%s gives no names: the size and time of the file that was sampled could not be "
                "read from the guest's memory" HINT
                "without --guest-memory, --guest-ssh infers names from the running processes",
                mapping->path);
    return NULL;
}

// A new file may get the path and the inode number of an old one, so copies are kept by stamp too.
static int fetch(Job *job, GError **error)
{
    GuestUser *user = job->user;
    GuestStamp stamp;
    g_autofree char *path = find_file(job, &stamp, error);
    if (!path)
        return -1;
    g_autofree char *key = guest_stamp_key(job->group->mapping.key, stamp);
    void *kept;
    if (g_hash_table_lookup_extended(user->kept, key, NULL, &kept))
        return dup(GPOINTER_TO_INT(kept));

    int fd = guest_files_fetch_stamped(job->files, path, stamp, error);
    struct stat copy;
    if (fd < 0 || fstat(fd, &copy) != 0 || user->kept_bytes + copy.st_size > MAX_KEPT_BYTES ||
        g_hash_table_size(user->kept) == MAX_KEPT_FILES)
        return fd;
    g_hash_table_insert(user->kept, g_steal_pointer(&key), GINT_TO_POINTER(fd));
    user->kept_bytes += copy.st_size;
    return dup(fd);
}

static int open_debug_file(const char *path, void *data)
{
    Job *job = data;
    pid_t pid = job->group->mapping.pid;
    if (job->has_own_root < 0)
        job->has_own_root = pid && guest_process_has_own_root(job->files, pid);
    g_autofree char *inner = g_strdup_printf("proc/%d/root/%s", pid, path);
    return guest_files_fetch(job->files, job->has_own_root ? inner : path, GUEST_MAX_FILE_BYTES,
                             NULL);
}

static ElfNames *read_names(Job *job, GError **error)
{
    const Group *group = job->group;
    ElfFile file = { .path = group->mapping.path, .open = open_debug_file, .root = job };
    if ((file.fd = fetch(job, error)) < 0)
        return NULL;
    ElfNames *names = symbolizer_name(job->symbolizer, &file, (uint64_t *)group->offsets->data,
                                      group->offsets->len, error);
    close(file.fd);
    return names;
}

// Without names, the frames still get their file.
static void resolve_file(Job *job, GError **error)
{
    const Group *group = job->group;
    g_autoptr(ElfNames) names = read_names(job, error);
    for (guint i = 0; i < group->requests->len; i++) {
        char **functions = names ? names->functions->pdata[i] : NULL;
        const char *function = functions ? functions[0] : NULL;
        SymbolResult result = {
            .path = group->mapping.path,
            .build_id = names ? names->build_id : NULL,
            .file_offset = (Figure)g_array_index(group->offsets, uint64_t, i),
            .function = function,
            .inlined = function ? functions + 1 : NULL,
            .is_inferred = group->mapping.pid != 0,
            .distance = names ? names->distances[i] : 0,
        };
        job->sink->deliver(job->sink->data, group->requests->pdata[i], &result);
    }
}

static void resolve_memory(Job *job, GError **error)
{
    const Group *group = job->group;
    bool is_vdso = g_str_equal(group->mapping.path, "[vdso]");
    int fd = is_vdso ? -1 : guest_process_fetch_jit_map(job->files, group->mapping.pid);
    g_autoptr(JitMap) map = jit_map_new();
    bool is_read = fd >= 0 && jit_map_update(map, fd, "a JIT map", error);
    for (guint i = 0; i < group->requests->len && (is_read || is_vdso); i++) {
        const SymbolRequest *request = group->requests->pdata[i];
        g_autofree char *function = is_read ? jit_map_find(map, fd, request->address) : NULL;
        job->sink->deliver(job->sink->data, request,
                           &(SymbolResult){ .module = is_vdso ? "[vdso]" : "[jit]",
                                            .file_offset = UNKNOWN,
                                            .function = function,
                                            .is_inferred = true });
    }
    if (fd >= 0)
        close(fd);
}

static void resolve_groups(Job *job, GHashTable *groups, GError **told)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, groups);
    for (void *group; g_hash_table_iter_next(&iterator, NULL, &group);) {
        g_autoptr(GError) fault = NULL;
        job->group = group;
        job->has_own_root = -1;
        if (job->group->mapping.is_file)
            resolve_file(job, &fault);
        else
            resolve_memory(job, &fault);
        if (!*told || g_error_matches(fault, GUEST_ERROR, GUEST_ERROR_CHANGED)) {
            g_clear_error(told);
            *told = g_steal_pointer(&fault);
        }
    }
}

// Those that need inference come first, by address.
static int compare_requests(const void *a, const void *b)
{
    const SymbolRequest *one = a, *other = b;
    if (!one->path != !other->path)
        return one->path ? 1 : -1;
    return (one->address > other->address) - (one->address < other->address);
}

static void drop_named(GArray *requests)
{
    for (guint i = requests->len; i-- > 0;)
        if (g_array_index(requests, SymbolRequest, i).is_named)
            g_array_remove_index_fast(requests, i);
}

bool guest_user_resolve(GuestUser *user, GuestFiles *files, GArray *requests, const GuestSink *sink,
                        GError **error)
{
    drop_named(requests);
    g_array_sort(requests, compare_requests);
    SymbolRequest *all = (SymbolRequest *)requests->data;
    g_autofree uint64_t *addresses = g_new(uint64_t, requests->len);
    size_t raw_count = 0;
    for (; raw_count < requests->len && !all[raw_count].path; raw_count++)
        addresses[raw_count] = all[raw_count].address;

    GError *fault = NULL;
    g_autoptr(InferredSymbols) inferred = inferred_symbols_new(addresses, raw_count);
    g_autoptr(GHashTable) groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, group_free);
    bool has_maps = raw_count && guest_processes_read_maps(files, inferred, &fault);
    for (size_t i = 0; has_maps && i < raw_count; i++) {
        const GuestMapping *mapping = inferred_symbols_find(inferred, i);
        if (mapping)
            add_to_group(groups, mapping, &all[i],
                         addresses[i] - mapping->start + mapping->file_offset);
    }
    for (size_t i = raw_count; i < requests->len; i++) {
        GuestMapping mapping = { .is_file = true, .path = all[i].path, .key = all[i].path };
        if (mapping.path[0] == '/')
            add_to_group(groups, &mapping, &all[i], all[i].file_offset);
    }

    g_autoptr(Symbolizer) symbolizer = symbolizer_new(user->debug_dirs);
    resolve_groups(&(Job){ user, files, sink, symbolizer }, groups, &fault);
    if (fault)
        g_propagate_error(error, fault);
    return !fault;
}
