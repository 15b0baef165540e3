#include "mapping/hierarchy.h"

#include "mapping/kernel_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <libcgroup.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    FILEID_KERNFS = 0xfe,
    // The default weights of v1 and v2.
    DEFAULT_SHARES = 1024,
    DEFAULT_WEIGHT = 100,
};

// A line of /proc/PID/cgroup is "ID:CONTROLLERS:PATH", and the path may hold colons too.
static int find_hierarchy_id(const char *controller)
{
    g_autofree char *text = kernel_file_read(NULL, "/proc/self/cgroup");
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", 0);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) < 3)
            continue;
        g_auto(GStrv) controllers = g_strsplit(fields[1], ",", 0);
        if (g_strv_contains((const char *const *)controllers, controller))
            return (int)g_ascii_strtoll(fields[0], NULL, 10);
    }
    return 0;
}

// libcgroup knows a mount only by its controllers, and v2 may have none.
static char *find_bare_v2_mount(void)
{
    static const char *const places[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        struct statfs system;
        if (statfs(places[i], &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC)
            return g_strdup(places[i]);
    }
    return NULL;
}

// A controller that no v1 hierarchy has is v2's.
static Hierarchy find_hierarchy(const char *v1_name, const char *v2_name)
{
    Hierarchy hierarchy = { find_hierarchy_id(v1_name) };
    if (cgroup_get_subsys_mount_point(hierarchy.id ? v1_name : v2_name, &hierarchy.mount) != 0)
        hierarchy = (Hierarchy){ 0, find_bare_v2_mount() };
    return hierarchy;
}

typedef struct {
    Hierarchy cpu;
    Hierarchy io;
    Hierarchy cpuset;
    Hierarchy memory;
    Hierarchy unified;
    Hierarchy freezer; // of v1; v2 needs no controller for it
} Hierarchies;

static const Hierarchies *get_hierarchies(void)
{
    static Hierarchies hierarchies;
    static gsize is_known;
    if (g_once_init_enter(&is_known)) {
        cgroup_set_logger(NULL, 0, NULL);
        cgroup_init();
        hierarchies = (Hierarchies){
            find_hierarchy("cpu", "cpu"),           find_hierarchy("blkio", "io"),
            find_hierarchy("cpuset", "cpuset"),     find_hierarchy("memory", "memory"),
            (Hierarchy){ 0, find_bare_v2_mount() }, find_hierarchy("freezer", "freezer")
        };
        g_once_init_leave(&is_known, 1);
    }
    return &hierarchies;
}

const Hierarchy *hierarchy_get(void)
{
    return &get_hierarchies()->cpu;
}

const Hierarchy *hierarchy_get_io(void)
{
    return &get_hierarchies()->io;
}

const Hierarchy *hierarchy_get_memory(void)
{
    return &get_hierarchies()->memory;
}

const Hierarchy *hierarchy_get_unified(void)
{
    return &get_hierarchies()->unified;
}

char *hierarchy_pick_path(const Hierarchy *hierarchy, const char *text)
{
    char start[16];
    g_snprintf(start, sizeof start, "%d:", hierarchy->id);
    for (const char *line = text; *line; line += *line == '\n') {
        const char *end = strchrnul(line, '\n');
        const char *path = memchr(line, '/', (size_t)(end - line));
        if (path && g_str_has_prefix(line, start)) {
            char *copy = g_strndup(path, (size_t)(end - path));
            if (g_str_has_suffix(copy, " (deleted)"))
                *strrchr(copy, ' ') = '\0';
            return copy;
        }
        line = end;
    }
    return NULL;
}

char *hierarchy_locate_thread(const Hierarchy *hierarchy, const char *proc, pid_t host_tid)
{
    g_autofree char *text = kernel_file_read(NULL, "%s/%d/cgroup", proc, host_tid);
    return text ? hierarchy_pick_path(hierarchy, text) : NULL;
}

typedef struct {
    GString *location; // the mount, then the cgroup's path
    size_t mount_length;
    size_t left; // how many more cgroups may be visited
    HierarchyFunc *func;
    void *data;
} Walk;

static GPtrArray *list_subdirectories(const char *location)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    DIR *directory = opendir(location);
    if (!directory)
        return names;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_type == DT_DIR && !g_str_equal(entry->d_name, ".") &&
            !g_str_equal(entry->d_name, ".."))
            g_ptr_array_add(names, g_strdup(entry->d_name));
    }
    closedir(directory);
    return names;
}

// PATH_MAX bounds the depth: stat() fails beyond it.
static void walk_from(Walk *walk) // NOLINT(misc-no-recursion)
{
    struct stat status;
    if (stat(walk->location->str, &status) != 0)
        return;
    const char *path = walk->location->str + walk->mount_length;
    walk->func(status.st_ino, *path ? path : "/", walk->data);
    // Most cgroups are leaves, and the link count says so without a listing of their many files.
    size_t child_count = MAX(status.st_nlink, 2) - 2;
    if (status.st_nlink == 2 || child_count > walk->left)
        return;
    walk->left -= child_count;

    size_t length = walk->location->len;
    g_autoptr(GPtrArray) children = list_subdirectories(walk->location->str);
    for (unsigned i = 0; i < children->len; i++) {
        g_string_append(g_string_append_c(walk->location, '/'), children->pdata[i]);
        walk_from(walk);
        g_string_truncate(walk->location, length);
    }
}

void hierarchy_walk(const Hierarchy *hierarchy, const char *top, HierarchyFunc *func, void *data)
{
    hierarchy_walk_some(hierarchy, top, SIZE_MAX, func, data);
}

void hierarchy_walk_some(const Hierarchy *hierarchy, const char *top, size_t most,
                         HierarchyFunc *func, void *data)
{
    if (!hierarchy->mount)
        return;
    g_autoptr(GString) location = g_string_new(hierarchy->mount);
    Walk walk = { location, location->len, most - 1, func, data };
    if (!g_str_equal(top, "/"))
        g_string_append(location, top);
    walk_from(&walk);
}

uint64_t hierarchy_find_id(const Hierarchy *hierarchy, const char *path)
{
    if (!hierarchy->mount)
        return 0;
    g_autofree char *location = g_strconcat(hierarchy->mount, path, NULL);
    struct stat status;
    return stat(location, &status) == 0 ? status.st_ino : 0;
}

// A cgroup's id is also its file handle.
static int open_by_id(const char *mount, uint64_t cgroup_id)
{
    g_autofree struct file_handle *handle = g_malloc(sizeof *handle + sizeof cgroup_id);
    handle->handle_bytes = sizeof cgroup_id;
    handle->handle_type = FILEID_KERNFS;
    memcpy(handle->f_handle, &cgroup_id, sizeof cgroup_id);

    int mount_fd = open(mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (mount_fd < 0)
        return -1;
    int fd = open_by_handle_at(mount_fd, handle, O_PATH | O_DIRECTORY | O_CLOEXEC);
    close(mount_fd);
    return fd;
}

char *hierarchy_find_path(const Hierarchy *hierarchy, uint64_t cgroup_id)
{
    int fd = hierarchy->mount ? open_by_id(hierarchy->mount, cgroup_id) : -1;
    if (fd < 0)
        return NULL;
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *location = g_file_read_link(link, NULL);
    close(fd);
    if (!location || !g_str_has_prefix(location, hierarchy->mount))
        return NULL;
    const char *path = location + strlen(hierarchy->mount);
    return g_strdup(*path ? path : "/");
}

GArray *hierarchy_list_threads(const Hierarchy *hierarchy, const char *path)
{
    if (!hierarchy->mount)
        return g_array_new(false, false, sizeof(pid_t));
    return kernel_file_ids("%s%s/%s", hierarchy->mount, path,
                           hierarchy->id ? "tasks" : "cgroup.threads");
}

typedef struct {
    const Hierarchy *hierarchy;
    GArray *tids;
} Pick;

static void pick_if_first(uint64_t cgroup_id G_GNUC_UNUSED, const char *path, void *data)
{
    Pick *pick = data;
    if (pick->tids->len > 0)
        return;
    g_array_unref(pick->tids);
    pick->tids = hierarchy_list_threads(pick->hierarchy, path);
}

GArray *hierarchy_pick_threads(const Hierarchy *hierarchy, const char *top)
{
    Pick pick = { hierarchy, hierarchy_list_threads(hierarchy, top) };
    if (pick.tids->len == 0)
        hierarchy_walk(hierarchy, top, pick_if_first, &pick);
    return pick.tids;
}

// CGROUPS is the text of the thread's /proc/PID/cgroup.
static bool file_has(const Hierarchy *hierarchy, const char *cgroups, const char *file,
                     const char *word)
{
    g_autofree char *path = hierarchy->mount ? hierarchy_pick_path(hierarchy, cgroups) : NULL;
    char text[64];
    return path && kernel_file_peek(text, sizeof text, "%s%s/%s", hierarchy->mount, path, file) &&
           strstr(text, word);
}

bool hierarchy_is_frozen(const Hierarchy *hierarchy, const char *proc, pid_t host_tid)
{
    g_autofree char *cgroups = kernel_file_read(NULL, "%s/%d/cgroup", proc, host_tid);
    const Hierarchy *v1 = &get_hierarchies()->freezer;
    const Hierarchy *v2 = hierarchy->id ? hierarchy_get_unified() : hierarchy;
    return cgroups && ((v1->id && file_has(v1, cgroups, "freezer.state", "FROZEN")) ||
                       file_has(v2, cgroups, "cgroup.events", "frozen 1"));
}

CpuLimits hierarchy_read_own_limit(const Hierarchy *hierarchy, const char *path)
{
    CpuLimits limits = { 0 };
    char text[64];
    if (hierarchy->id) {
        limits.quota_us = kernel_file_number(0, "%s%s/cpu.cfs_quota_us", hierarchy->mount, path);
        if (limits.quota_us > 0)
            limits.period_us =
                kernel_file_number(0, "%s%s/cpu.cfs_period_us", hierarchy->mount, path);
    } else if (kernel_file_peek(text, sizeof text, "%s%s/cpu.max", hierarchy->mount, path)) {
        char *rest = NULL;
        limits.quota_us = g_ascii_strtoll(text, &rest, 10);
        limits.period_us = g_ascii_strtoll(rest, NULL, 10);
    }
    return limits.quota_us > 0 && limits.period_us > 0 ? limits : (CpuLimits){ 0 };
}

CpuLimits hierarchy_read_realtime_limit(const Hierarchy *hierarchy, const char *path)
{
    CpuLimits limits = {
        .quota_us = kernel_file_number(0, "%s%s/cpu.rt_runtime_us", hierarchy->mount, path),
        .period_us = kernel_file_number(0, "%s%s/cpu.rt_period_us", hierarchy->mount, path),
    };
    return limits.quota_us > 0 && limits.quota_us < limits.period_us ? limits : (CpuLimits){ 0 };
}

char *hierarchy_read_cpuset(pid_t host_tid)
{
    const Hierarchy *hierarchy = &get_hierarchies()->cpuset;
    g_autofree char *path = kernel_file_read(NULL, "/proc/%d/cpuset", host_tid);
    if (!path || !hierarchy->mount)
        return NULL;
    char *cpus = kernel_file_read(NULL, "%s%s/cpuset.%s", hierarchy->mount, g_strchomp(path),
                                  hierarchy->id ? "effective_cpus" : "cpus.effective");
    return cpus ? g_strchomp(cpus) : NULL;
}

static int64_t read_weight(const Hierarchy *hierarchy, const char *path)
{
    if (!hierarchy->id)
        return kernel_file_number(0, "%s%s/cpu.weight", hierarchy->mount, path);
    int64_t shares = kernel_file_number(0, "%s%s/cpu.shares", hierarchy->mount, path);
    return shares > 0 ? MAX((shares * DEFAULT_WEIGHT + DEFAULT_SHARES / 2) / DEFAULT_SHARES, 1) : 0;
}

double cpu_limits_in_cpus(CpuLimits limits)
{
    return limits.quota_us ? (double)limits.quota_us / (double)limits.period_us : G_MAXDOUBLE;
}

CpuLimits hierarchy_read_limits(const Hierarchy *hierarchy, const char *path)
{
    CpuLimits tightest = { 0 };
    if (!hierarchy->mount || g_str_equal(path, "/"))
        return tightest;
    g_autofree char *level = g_strdup(path);
    for (char *slash; (slash = strrchr(level, '/')); *slash = '\0') {
        CpuLimits own = hierarchy_read_own_limit(hierarchy, level);
        if (cpu_limits_in_cpus(own) < cpu_limits_in_cpus(tightest))
            tightest = own;
    }
    tightest.weight = read_weight(hierarchy, path);
    return tightest;
}

bool hierarchy_read_throttling(const char *path, CpuThrottling *result)
{
    if (!hierarchy_get()->mount)
        return false;
    bool is_found = false;
    void *handle = NULL;
    struct cgroup_stat stat;
    for (int status = cgroup_read_stats_begin("cpu", path, &handle, &stat); status == 0;
         status = cgroup_read_stats_next(&handle, &stat)) {
        int64_t value = g_ascii_strtoll(stat.value, NULL, 10);
        if (g_str_equal(stat.name, "nr_throttled")) {
            result->throttled_periods = value;
            is_found = true;
        } else if (g_str_equal(stat.name, "throttled_time")) {
            result->throttled_ns = value;
        } else if (g_str_equal(stat.name, "throttled_usec")) {
            result->throttled_ns = value * 1000;
        }
    }
    if (handle)
        cgroup_read_stats_end(&handle);
    return is_found;
}
