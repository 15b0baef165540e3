#include "host/guests/symbols/process_maps.h"

#include "host/guests/access/access_options.h"
#include "host/guests/memory/containers.h"
#include "host/guests/symbols/proc_text.h"
#include "host/recording/error.h"

#include <inttypes.h>
#include <stdio.h>

#define DELETED " (deleted)"

enum {
    MAX_PROC_FILE_BYTES = 16 << 20,
    MAX_ALL_MAPS_BYTES = 256 << 20,
};

static char *read_proc(GuestFiles *files, pid_t pid, const char *name, GError **error)
{
    g_autofree char *path = g_strdup_printf("proc/%d/%s", pid, name);
    return guest_files_read(files, path, MAX_PROC_FILE_BYTES, error);
}

// They are most of a small guest's processes, map nothing, and would cost several round trips each.
static GHashTable *find_kernel_threads(GuestFiles *files)
{
    g_autofree char *stat = read_proc(files, 2, "stat", NULL);
    g_autofree char *children = stat && g_str_has_prefix(stat, "2 (kthreadd) ")
                                    ? read_proc(files, 2, "task/2/children", NULL)
                                    : NULL;
    return proc_text_children(children);
}

// A process that has just ended gives one of several errors, and then is not there.
static char *read_maps(GuestFiles *files, pid_t pid, GError **error)
{
    g_autoptr(GError) fault = NULL;
    char *maps = read_proc(files, pid, "maps", NULL) ?: read_proc(files, pid, "maps", &fault);
    if (maps || g_error_matches(fault, G_FILE_ERROR, G_FILE_ERROR_NOENT))
        return maps ?: g_strdup("");
    if (fault->domain == G_FILE_ERROR)
        g_set_error(error, GUEST_ERROR, GUEST_ERROR_FAILED,
                    "no user function is named, since %s" HINT
                    "log in to the guest as root, or pass --guest-memory",
                    fault->message);
    else
        g_propagate_error(error, g_steal_pointer(&fault));
    return NULL;
}

// A /proc that is mounted with hidepid shows a user only its own.
static bool check_all_shown(GuestFiles *files, char **entries, GError **error)
{
    if (g_strv_contains((const char *const *)entries, "1") ||
        guest_files_size(files, "proc/uptime") != 0)
        return true;
    g_set_error(error, GUEST_ERROR, GUEST_ERROR_FAILED,
                "no user function is named, since its proc hides processes" HINT
                "log in to the guest as root, or pass --guest-memory");
    return false;
}

// Those of the entries of proc that are user processes, as an array of pid_t.
static GArray *list_processes(GuestFiles *files, char **entries)
{
    g_autoptr(GHashTable) kernel_threads = find_kernel_threads(files);
    GArray *pids = g_array_new(false, false, sizeof(pid_t));
    for (char **entry = entries; entry && *entry; entry++) {
        pid_t pid = proc_text_pid(*entry);
        if (pid && !g_hash_table_contains(kernel_threads, GINT_TO_POINTER(pid)))
            g_array_append_val(pids, pid);
    }
    return pids;
}

bool guest_processes_read_maps(GuestFiles *files, InferredSymbols *inferred, GError **error)
{
    g_auto(GStrv) entries = guest_files_list(files, "proc", error);
    if (!entries || !check_all_shown(files, entries, error))
        return false;
    g_autoptr(GArray) pids = list_processes(files, entries);
    size_t total = 0;
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        g_autofree char *maps = read_maps(files, pid, error);
        if (!maps)
            return false;
        total += strlen(maps);
        if (total > MAX_ALL_MAPS_BYTES || !inferred_symbols_add(inferred, pid, maps)) {
            g_set_error(error, GUEST_ERROR, GUEST_ERROR_FAILED,
                        "no user function is named, since proc/%d/maps is malformed, or the maps "
                        "up to it are past the limit",
                        pid);
            return false;
        }
    }
    return true;
}

// Each line of the file is a number, a list of controllers and a path, with colons between.
static char *read_container(GuestFiles *files, pid_t pid)
{
    g_autofree char *text = read_proc(files, pid, "cgroup", NULL);
    char *id = NULL;
    for (char *line, *rest = text; !id && rest && (line = strsep(&rest, "\n"));)
        id = guest_container_of_path(strchrnul(line, '/'));
    return id;
}

GHashTable *guest_processes_find_containers(GuestFiles *files)
{
    GHashTable *containers =
        g_hash_table_new_full(g_str_hash, g_str_equal, (GDestroyNotify)g_ref_string_release, NULL);
    g_auto(GStrv) entries = guest_files_list(files, "proc", NULL);
    g_autoptr(GArray) pids = list_processes(files, entries);
    // The first is the oldest, and so the likeliest to last.
    for (guint i = pids->len; i-- > 0;) {
        pid_t pid = g_array_index(pids, pid_t, i);
        char *id = read_container(files, pid);
        if (id)
            g_hash_table_insert(containers, id, GINT_TO_POINTER(pid));
    }
    return containers;
}

static char *read_root_mount(GuestFiles *files, pid_t pid)
{
    g_autofree char *text = read_proc(files, pid, "mountinfo", NULL);
    return proc_text_root_mount(text);
}

bool guest_process_has_own_root(GuestFiles *files, pid_t pid)
{
    g_autofree char *own = read_root_mount(files, pid);
    g_autofree char *common = own ? read_root_mount(files, 1) : NULL;
    return common && !g_str_equal(own, common);
}

// Where the guest follows its own symlinks, this is the very file, even if it has been deleted.
static char *find_link(GuestFiles *files, const GuestMapping *mapping, GuestStamp *stamp)
{
    g_autofree char *link = g_strdup_printf("proc/%d/map_files/%" PRIx64 "-%" PRIx64, mapping->pid,
                                            mapping->start, mapping->end);
    return guest_files_stamp_no_link(files, link, stamp) ? g_steal_pointer(&link) : NULL;
}

char *guest_process_find_file(GuestFiles *files, pid_t pid, const char *path, GuestStamp *stamp)
{
    g_autofree char *maps = read_proc(files, pid, "maps", NULL);
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *ending = g_strconcat("/", name, NULL);
    g_autofree char *deleted = g_strconcat(ending, DELETED, NULL);
    for (char *line, *rest = maps; rest && (line = strsep(&rest, "\n"));) {
        GuestMapping mapping = { pid };
        if ((!g_str_has_suffix(line, ending) && !g_str_has_suffix(line, deleted)) ||
            sscanf(line, "%" SCNx64 "-%" SCNx64, &mapping.start, &mapping.end) != 2)
            continue;
        GuestStamp found;
        g_autofree char *link = find_link(files, &mapping, &found);
        if (link && (!stamp->size || memcmp(stamp, &found, sizeof found) == 0)) {
            *stamp = found;
            return g_steal_pointer(&link);
        }
    }
    return NULL;
}

char *guest_process_find_mapped(GuestFiles *files, const GuestMapping *mapping, GuestStamp *stamp,
                                GError **error)
{
    char *link = find_link(files, mapping, stamp);
    if (link)
        return link;
    if (g_str_has_suffix(mapping->path, DELETED) ||
        guest_process_has_own_root(files, mapping->pid)) {
        g_set_error(error, GUEST_ERROR, GUEST_ERROR_FAILED,
                    "%s can be reached only through the guest's /proc" HINT
                    "use --guest-ssh, or mount with -o follow_symlinks",
                    mapping->path);
        return NULL;
    }
    return guest_files_stamp(files, mapping->path, stamp, error) ? g_strdup(mapping->path) : NULL;
}

int guest_process_fetch_jit_map(GuestFiles *files, pid_t pid)
{
    g_autofree char *status = read_proc(files, pid, "status", NULL);
    pid_t inner_pid = proc_text_inner_pid(status, pid);
    g_autofree char *path = g_strdup_printf("proc/%d/root/tmp/perf-%d.map", pid, inner_pid);
    int fd = guest_files_fetch(files, path, GUEST_MAX_FILE_BYTES, NULL);
    if (fd < 0 && inner_pid == pid)
        fd = guest_files_fetch(files, strstr(path, "/tmp/"), GUEST_MAX_FILE_BYTES, NULL);
    return fd;
}
