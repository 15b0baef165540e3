#include "mapping/container_monitor.h"

#include "base/clock.h"
#include "mapping/kernel_file.h"
#include "mapping/process.h"

enum {
    MAX_ANCESTORS = 32,
    MAX_COMMAND_BYTES = 8192,
};

static pid_t pick_thread(const Hierarchy *hierarchy, const char *top)
{
    g_autoptr(GArray) tids = hierarchy_pick_threads(hierarchy, top);
    return tids->len ? g_array_index(tids, pid_t, 0) : 0;
}

static bool is_inside(const Hierarchy *hierarchy, const char *proc, pid_t host_pid, const char *top)
{
    g_autofree char *path = hierarchy_locate_thread(hierarchy, proc, host_pid);
    return path && g_str_has_prefix(path, top) && strchr("/", path[strlen(top)]);
}

// Only the first ancestor outside counts, since the container could pose as any inside.
static pid_t find_outer_parent(const Hierarchy *hierarchy, const char *proc, const char *top)
{
    pid_t pid = pick_thread(hierarchy, top);
    for (int depth = 0; pid && depth < MAX_ANCESTORS; depth++) {
        ThreadIds ids;
        pid = thread_read_ids(proc, pid, &ids) ? ids.parent_pid : 0;
        if (pid && !is_inside(hierarchy, proc, pid, top))
            return pid;
    }
    return 0;
}

// The argument after OPTION, in a command line that ends with two NULs; or NULL.
static const char *find_value(const char *command, const char *option)
{
    for (const char *word = command; *word; word += strlen(word) + 1) {
        if (g_str_equal(word, option))
            return word + strlen(word) + 1;
    }
    return NULL;
}

// A shim works in its container's bundle. That of a pod serves all of the pod's, which are
// siblings.
static char *find_bundle(const char *proc, pid_t shim, const char *id)
{
    g_autofree char *link = g_strdup_printf("%s/%d/cwd", proc, shim);
    g_autofree char *folder = g_file_read_link(link, NULL);
    g_autofree char *parent = folder ? g_path_get_dirname(folder) : NULL;
    return parent ? g_build_filename(parent, id, NULL) : NULL;
}

bool container_monitor_find(const Hierarchy *hierarchy, const char *proc, const char *top,
                            const char *id, ContainerMonitor *monitor)
{
    pid_t pid = find_outer_parent(hierarchy, proc, top);
    char command[MAX_COMMAND_BYTES + 1] = "";
    if (!pid || !kernel_file_peek(command, MAX_COMMAND_BYTES, "%s/%d/cmdline", proc, pid))
        return false;
    monitor->host_pid = pid;
    if (g_strcmp0(find_value(command, "-c"), id) == 0)
        monitor->name = g_strdup(find_value(command, "-n"));
    else if (find_value(command, "-namespace"))
        monitor->bundle = find_bundle(proc, pid, id);
    return monitor->name || monitor->bundle;
}

int64_t container_find_age_ns(const Hierarchy *hierarchy, const char *proc, const char *top)
{
    ThreadStat stat;
    if (thread_read_stat(proc, pick_thread(hierarchy, top), &stat))
        return clock_now_ns(CLOCK_BOOTTIME) - (int64_t)stat.start_ns;
    return hierarchy_find_id(hierarchy, top) ? 0 : INT64_MAX;
}

void container_monitor_clear(ContainerMonitor *monitor)
{
    g_free(monitor->name);
    g_free(monitor->bundle);
}
