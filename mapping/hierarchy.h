// The cgroup hierarchy that tenants are told apart by: the one that holds the cpu controller.
// Paths of cgroups are as /proc/PID/cgroup has them.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct Hierarchy {
    int id;      // as in /proc/PID/cgroup and the cgroup tracepoints: 0 is v2, any other is v1
    char *mount; // NULL if none is mounted
} Hierarchy;

// A figure is 0 where there is no limit, or none can be read.
typedef struct {
    int64_t quota_us; // the tightest limit on the cgroup or any above it
    int64_t period_us;
    int64_t weight; // on v2's scale
} CpuLimits;

// What cpu.stat says of one cgroup's own limit.
typedef struct {
    int64_t throttled_periods;
    int64_t throttled_ns;
} CpuThrottling;

// This host's hierarchy. It lives as long as the process.
const Hierarchy *hierarchy_get(void);

// The one that holds the I/O controller, which on v2 is the same.
const Hierarchy *hierarchy_get_io(void);

// Likewise for the memory controller.
const Hierarchy *hierarchy_get_memory(void);

// v2's, which has the pressure files even where the controllers are on v1.
const Hierarchy *hierarchy_get_unified(void);

// The path in this hierarchy, given the text of a /proc/PID/cgroup; or NULL.
char *hierarchy_pick_path(const Hierarchy *hierarchy, const char *text);

// Calls FUNC for the cgroup TOP and each below it, parents first.
typedef void HierarchyFunc(uint64_t cgroup_id, const char *path, void *data);
void hierarchy_walk(const Hierarchy *hierarchy, const char *top, HierarchyFunc *func, void *data);

// The same for at most MOST cgroups, where a tenant chooses how many there are.
void hierarchy_walk_some(const Hierarchy *hierarchy, const char *top, size_t most,
                         HierarchyFunc *func, void *data);

// The id of the cgroup at PATH, or 0.
uint64_t hierarchy_find_id(const Hierarchy *hierarchy, const char *path);

// The path of a cgroup that still exists, or NULL. It needs root.
char *hierarchy_find_path(const Hierarchy *hierarchy, uint64_t cgroup_id);

// The cgroup that a thread is in, or NULL. PROC is "/proc", or a tree like it.
char *hierarchy_locate_thread(const Hierarchy *hierarchy, const char *proc, pid_t host_tid);

// The host TIDs (pid_t) of the threads right in one cgroup. Never NULL.
GArray *hierarchy_list_threads(const Hierarchy *hierarchy, const char *path);

// Those of the first cgroup that has any, from TOP down.
GArray *hierarchy_pick_threads(const Hierarchy *hierarchy, const char *top);

// Whether the freezer of cgroup v1 or v2 holds a thread.
bool hierarchy_is_frozen(const Hierarchy *hierarchy, const char *proc, pid_t host_tid);

CpuLimits hierarchy_read_limits(const Hierarchy *hierarchy, const char *path);

// One cgroup's own limit, without its weight.
CpuLimits hierarchy_read_own_limit(const Hierarchy *hierarchy, const char *path);

// What its real-time threads may use of each CPU. Only cgroup v1 has such a limit.
CpuLimits hierarchy_read_realtime_limit(const Hierarchy *hierarchy, const char *path);

// The limit in CPUs, or G_MAXDOUBLE where there is none.
double cpu_limits_in_cpus(CpuLimits limits);

// The CPUs that a thread's cpuset allows, as in "0-3,8"; or NULL.
char *hierarchy_read_cpuset(pid_t host_tid);

// For this host's hierarchy only.
bool hierarchy_read_throttling(const char *path, CpuThrottling *result);
