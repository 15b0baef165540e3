#include "host/guests/symbols/process_maps.h"

#include "host/guests/access/access_options.h"
#include "host/guests/symbols/proc_text.h"
#include "host/recording/error.h"

#include <inttypes.h>
#include <stdio.h>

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

bool guest_processes_read_maps(GuestFiles *files, InferredSymbols *inferred, GError **error)
{
    g_auto(GStrv) entries = guest_files_list(files, "proc", error);
    if (!entries || !check_all_shown(files, entries, error))
        return false;
    g_autoptr(GHashTable) kernel_threads = find_kernel_threads(files);
    size_t total = 0;
    for (char **entry = entries; *entry; entry++) {
        pid_t pid = proc_text_pid(*entry);
        if (!pid || g_hash_table_contains(kernel_threads, GINT_TO_POINTER(pid)))
            continue;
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

char *guest_process_find_mapped(GuestFiles *files, const GuestMapping *mapping, GuestStamp *stamp,
                                GError **error)
{
    // Where the guest follows its own symlinks, this is the very file, even if it has been deleted.
    g_autofree char *link = g_strdup_printf("proc/%d/map_files/%" PRIx64 "-%" PRIx64, mapping->pid,
                                            mapping->start, mapping->end);
    if (guest_files_stamp_no_link(files, link, stamp))
        return g_steal_pointer(&link);
    if (g_str_has_suffix(mapping->path, " (deleted)") ||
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
