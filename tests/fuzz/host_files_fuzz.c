// The input is each of the files that describe tenants on a host: the runtimes' JSON, which a
// rootless user writes, and those of /proc and the cgroups, which hold names that tenants choose.
#include "host/collect/disks/io_limits.h"
#include "mapping/container_names.h"
#include "mapping/process.h"
#include "tests/fixtures/scratch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static const char *const paths[] = {
    "etc/docker/daemon.json",
    "var/lib/docker/containers/abc/config.v2.json",
    "var/lib/containers/storage/overlay-containers/containers.json",
    "run/containerd/io.containerd.runtime.v2.task/k8s.io/abc/config.json",
    "proc/5/cmdline",
    "proc/5/root/abc/config.json",
    "proc/5/root/containers/abc/config.v2.json",
    "proc/7/status",
    "proc/7/uid_map",
    "proc/7/task/7/stat",
    "cgroup/job/io.max",
    "cgroup/job/blkio.throttle.read_bps_device",
};

static Scratch *scratch;
static const char *root, *proc, *cgroups;
static int file; // linked at all the paths

static void remove_host(void)
{
    scratch_free(scratch);
}

int LLVMFuzzerInitialize(G_GNUC_UNUSED int *argc, G_GNUC_UNUSED char ***argv)
{
    scratch = scratch_new();
    g_assert_cmpint(atexit(remove_host), ==, 0);
    root = scratch_path(scratch, ".");
    proc = scratch_path(scratch, "proc");
    cgroups = scratch_path(scratch, "cgroup");
    scratch_write(scratch, "cgroup/job/cgroup.threads", "6\n", -1);
    scratch_write(scratch, "proc/6/status", "Tgid:\t6\nPPid:\t5\n", -1);
    const char *input = scratch_write(scratch, "input", "", 0);
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        g_assert_no_errno(link(input, scratch_path(scratch, paths[i])));
    file = open(input, O_WRONLY);
    return 0;
}

static void try_runtimes(void)
{
    static const char *const runtimes[] = { "docker", "podman", "containerd" };
    g_autoptr(ContainerNames) names = container_names_new(root);
    for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++) {
        CgroupOwner owner = { TENANT_CONTAINER, runtimes[i], "abc", .delegate_uid = -1 };
        g_autofree char *name = container_names_choose(names, &owner, NULL).name;
        g_assert_cmpstr(name, >, "");
    }
}

// The input is the monitor's command line, and then the bundle of a shim.
static void try_monitor(void)
{
    CgroupOwner owner = { TENANT_CONTAINER, "docker", "abc", .delegate_uid = -1 };
    const char *runtime;
    g_auto(ContainerMonitor) monitor = { 0 };
    if (container_monitor_find(&(Hierarchy){ 0, (char *)cgroups }, proc, "/job", "abc", &monitor))
        g_free(container_name_from_monitor(proc, &monitor, &owner, &runtime));
    ContainerMonitor shim = { 5, .bundle = "/abc" };
    g_free(container_name_from_monitor(proc, &shim, &owner, &runtime));
}

static void try_thread(void)
{
    ThreadIds ids;
    if (thread_read_ids(proc, 7, &ids))
        g_assert_cmpint(ids.host_pid, >, 0);
    ThreadStat stat;
    if (thread_read_stat(proc, 7, &stat))
        g_assert_cmpuint(strlen(stat.name), <, sizeof stat.name);
    g_free(thread_read_user(proc, &(ThreadIds){ .host_tid = 7, .host_uid = 1000 }));
}

static void try_limits(const Hierarchy *hierarchy)
{
    IoLimits limits = { 0 };
    io_limits_read(&limits, hierarchy, "/job", "8:0");
    for (IoLimitKind kind = 0; kind < LIMIT_COUNT; kind++)
        g_assert_cmpint(limits.by_kind[kind].per_second, >=, 0);
    io_limits_clear(&limits);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_assert_cmpint(pwrite(file, data, size, 0), ==, size);
    g_assert_no_errno(ftruncate(file, (off_t)size));
    try_runtimes();
    try_monitor();
    try_thread();
    for (int id = 0; id <= 1; id++)
        try_limits(&(Hierarchy){ id, (char *)cgroups });
    return 0;
}
