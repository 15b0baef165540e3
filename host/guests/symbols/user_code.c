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
    MAX_KEPT_CONTAINERS = 1024,
};

struct GuestUser {
    char **debug_dirs;
    GHashTable *kept; // a file and its stamp -> the descriptor of a copy
    size_t kept_bytes;
    GHashTable *container_names; // by id
};

// The requests that fall in one file, or in one process's own memory.
typedef struct {
    GuestMapping mapping; // any one of its mappings; with no PID if the requests gave the path
    const SymbolRequest *first; // if they did, it tells of the file for all
    GPtrArray *requests;
    GArray *offsets;
} Group;

typedef struct {
    GuestUser *user;
    GuestFiles *files;
    const GuestSink *sink;
    Symbolizer *symbolizer;
    const Group *group;     // the one being resolved
    pid_t pid;              // through which its code was reached, or 0
    int has_own_root;       // of that process; -1 until it is needed
    GHashTable *containers; // see guest_processes_find_containers(); NULL until it is needed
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
    user->container_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return user;
}

void guest_user_free(GuestUser *user)
{
    g_hash_table_unref(user->kept);
    g_hash_table_unref(user->container_names);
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
    g_autofree char *key = guest_file_key(mapping->key, request->stamp, request->container_id);
    Group *group = g_hash_table_lookup(groups, key);
    if (!group) {
        group = g_new(Group, 1);
        *group = (Group){ *mapping, request, g_ptr_array_new(),
                          g_array_new(false, false, sizeof offset) };
        group->mapping.key = key;
        g_hash_table_insert(groups, g_steal_pointer(&key), group);
    }
    g_ptr_array_add(group->requests, request);
    g_array_append_val(group->offsets, offset);
}

// A new file may get the path and the inode number of an old one, so copies are kept by stamp too.
static int fetch(Job *job, const char *path, GuestStamp stamp, GError **error)
{
    GuestUser *user = job->user;
    g_autofree char *key = guest_file_key(job->group->mapping.key, stamp, NULL);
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

static int fetch_inferred(Job *job, GError **error)
{
    GuestStamp stamp;
    g_autofree char *path =
        guest_process_find_mapped(job->files, &job->group->mapping, &stamp, error);
    return path ? fetch(job, path, stamp, error) : -1;
}

static int fetch_from_process(Job *job)
{
    const SymbolRequest *file = job->group->first;
    GuestStamp stamp = file->stamp;
    job->pid = file->pid;
    g_autofree char *path =
        job->pid ? guest_process_find_file(job->files, job->pid, file->path, &stamp) : NULL;
    return path ? fetch(job, path, stamp, NULL) : -1;
}

static int fetch_from_container(Job *job, GError **error)
{
    const SymbolRequest *file = job->group->first;
    job->containers = job->containers ?: guest_processes_find_containers(job->files);
    job->pid = GPOINTER_TO_INT(g_hash_table_lookup(job->containers, file->container_id));
    g_autofree char *path = g_strdup_printf("proc/%d/root%s", job->pid, file->path);
    if (job->pid && guest_files_size(job->files, path) >= 0)
        return fetch(job, path, file->stamp, error);
    g_set_error(error, GUEST_ERROR, GUEST_ERROR_FAILED,
                "%s of the container %.12s gives no names: %s" HINT
                "name it while the container runs, with --guest-ssh or a root that is mounted with "
                "-o follow_symlinks",
                file->path, file->container_id,
                job->pid ? "its root does not show that file" : "none of its processes is running");
    return -1;
}

static int fetch_by_path(Job *job, GError **error)
{
    const SymbolRequest *file = job->group->first;
    job->pid = 0;
    if (file->stamp.size <= 0)
        g_set_error(
            error, GUEST_ERROR, GUEST_ERROR_CHANGED,
            "%s gives no names: the size and time of the file that was sampled could not be "
            "read from the guest's memory" HINT "name it while its process runs, with --guest-ssh",
            file->path);
    else if (file->path[0] != '/')
        g_set_error(error, GUEST_ERROR, GUEST_ERROR_FAILED,
                    "%s gives no names: it was deleted, or lies outside the guest's root" HINT
                    "name it while its process runs, with --guest-ssh",
                    file->path);
    else
        return file->container_id ? fetch_from_container(job, error)
                                  : fetch(job, file->path, file->stamp, error);
    return -1;
}

// The sampled process still has the file where its path no longer leads to it. It is also the
// cheapest way into a container.
static int fetch_sampled(Job *job, GError **error)
{
    bool is_contained = job->group->first->container_id;
    g_autoptr(GError) fault = NULL;
    int fd = is_contained ? fetch_from_process(job) : -1;
    if (fd < 0)
        fd = fetch_by_path(job, &fault);
    if (fd < 0 && !is_contained)
        fd = fetch_from_process(job);
    if (fd < 0)
        g_propagate_error(error, g_steal_pointer(&fault));
    return fd;
}

static int open_debug_file(const char *path, void *data)
{
    Job *job = data;
    pid_t pid = job->pid;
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
    file.fd = group->mapping.pid ? fetch_inferred(job, error) : fetch_sampled(job, error);
    if (file.fd < 0)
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
            .is_inferred = group->mapping.pid || !group->first->stamp.size,
            .distance = names ? names->distances[i] : 0,
        };
        job->sink->deliver(job->sink->data, group->requests->pdata[i], &result);
    }
}

static void resolve_memory(Job *job, GError **error)
{
    const Group *group = job->group;
    bool is_vdso = g_str_equal(group->mapping.path, GUEST_VDSO);
    int fd = is_vdso ? -1 : guest_process_fetch_jit_map(job->files, job->pid);
    g_autoptr(JitMap) map = jit_map_new();
    bool is_read = fd >= 0 && jit_map_update(map, fd, "a JIT map", error);
    for (guint i = 0; i < group->requests->len && (is_read || is_vdso); i++) {
        const SymbolRequest *request = group->requests->pdata[i];
        g_autofree char *function = is_read ? jit_map_find(map, fd, request->address) : NULL;
        job->sink->deliver(job->sink->data, request,
                           &(SymbolResult){ .module = is_vdso ? GUEST_VDSO : "[jit]",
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
        job->pid = job->group->mapping.pid ?: job->group->first->pid;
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

static void name_container(GuestUser *user, GuestFiles *files, const SymbolRequest *request,
                           const GuestSink *sink)
{
    const char *id = request->container_id;
    if (g_hash_table_size(user->container_names) == MAX_KEPT_CONTAINERS)
        g_hash_table_remove_all(user->container_names);
    if (!g_hash_table_contains(user->container_names, id))
        g_hash_table_insert(user->container_names, g_strdup(id),
                            guest_files_find_container(files, id));
    const char *name = g_hash_table_lookup(user->container_names, id);
    if (name)
        sink->name_container(sink->data, request, name);
}

// Leaves the requests about frames that have no name.
static void name_containers(GuestUser *user, GuestFiles *files, GArray *requests,
                            const GuestSink *sink)
{
    for (guint i = requests->len; i-- > 0;) {
        const SymbolRequest *request = &g_array_index(requests, SymbolRequest, i);
        if (request->process)
            name_container(user, files, request, sink);
        if (request->process || request->is_named)
            g_array_remove_index_fast(requests, i);
    }
}

static void add_to_own_group(GHashTable *groups, SymbolRequest *request)
{
    const char *path = request->path;
    if (g_str_equal(path, GUEST_VDSO) || (path[0] != '/' && !request->pid))
        return;
    bool is_file = !g_str_equal(path, GUEST_ANON);
    g_autofree char *key = is_file ? g_strdup(path) : g_strdup_printf("%d", request->pid);
    add_to_group(groups, &(GuestMapping){ .is_file = is_file, .path = path, .key = key }, request,
                 request->file_offset);
}

bool guest_user_resolve(GuestUser *user, GuestFiles *files, GArray *requests, const GuestSink *sink,
                        GError **error)
{
    name_containers(user, files, requests, sink);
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
    for (size_t i = raw_count; i < requests->len; i++)
        add_to_own_group(groups, &all[i]);

    g_autoptr(Symbolizer) symbolizer = symbolizer_new(user->debug_dirs);
    Job job = { user, files, sink, symbolizer };
    resolve_groups(&job, groups, &fault);
    g_clear_pointer(&job.containers, g_hash_table_unref);
    if (fault)
        g_propagate_error(error, fault);
    return !fault;
}
