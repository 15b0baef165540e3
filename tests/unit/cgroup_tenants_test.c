#include "mapping/process.h"
#include "tests/fixtures/fake_host.h"

#include <unistd.h>

#define EIGHT(text) text text text text text text text text
#define A EIGHT(EIGHT("a"))
#define B EIGHT(EIGHT("b"))
#define DOCKER_CONFIG "/containers/" A "/config.v2.json"
#define TASKS "io.containerd.runtime.v2.task/"
#define BUNDLE "run/containerd/" TASKS
#define POD                                                                                        \
    "{\"annotations\":{\"io.kubernetes.cri.sandbox-name\":\"web-0\","                              \
    "\"io.kubernetes.cri.sandbox-namespace\":\"shop\"}}"
#define STORAGE "containers/storage/overlay-containers/"
#define USER "/user.slice/user-1207.slice/user@1207.service/user.slice"

static const Tenant *find_named(TenantMap *map, const char *cgroup)
{
    const Tenant *tenant = tenant_map_find_path(map, cgroup);
    tenant_map_await_names(map, 60000);
    return tenant;
}

static void test_names_come_from_each_runtimes_files(void)
{
    static const struct {
        const char *cgroup;
        const char *file;
        const char *json;
        const char *name;
        const char *runtime;
    } cases[] = {
        { "/docker/" A, "var/lib/docker" DOCKER_CONFIG, "{\"Name\":\"/batch\"}", "batch",
          "docker" },
        { "/blue/" A "/child", "var/lib/docker" DOCKER_CONFIG, "{\"Name\":\"/b\"}", "b", "docker" },
        { "/docker/" A, "var/lib/docker" DOCKER_CONFIG, "{\"Name\":", "aaaaaaaaaaaa", "docker" },
        { "/docker/" A, "var/lib/docker" DOCKER_CONFIG, "{\"Name\":[7]}", "aaaaaaaaaaaa",
          "docker" },
        { "/machine.slice/libpod-" A ".scope", "var/lib/" STORAGE "volatile-containers.json",
          "[{\"id\":\"" B "\",\"names\":[\"no\"]},7,{\"id\":\"" A "\",\"names\":[\"pea\"]}]", "pea",
          "podman" },
        { "/kubepods/pod1/crio-" A, "var/lib/" STORAGE "containers.json",
          "[{\"id\":\"" A "\",\"names\":[\"k8s_app_web-0_shop_uid_0\"]}]", "shop/web-0/app",
          "cri-o" },
        { "/kubepods/pod1/" A, BUNDLE "k8s.io/" A "/config.json",
          "{\"annotations\":{\"io.kubernetes.cri.container-name\":\"app\","
          "\"io.kubernetes.cri.sandbox-name\":\"web-0\","
          "\"io.kubernetes.cri.sandbox-namespace\":\"shop\"}}",
          "shop/web-0/app", "containerd" },
        { "/system.slice/nerdctl-" A ".scope", BUNDLE "default/" A "/config.json",
          "{\"annotations\":{\"nerdctl/name\":\"nerd\"}}", "nerd", "containerd" },
        { "/kubepods/pod1/" A, "var/snap/microk8s/common/" BUNDLE "k8s.io/" A "/config.json", POD,
          "shop/web-0", "containerd" },
        { "/kubepods/pod1/" A, "run/k0s/containerd/" TASKS "k8s.io/" A "/config.json", POD,
          "shop/web-0", "containerd" },
        { "/machine.slice/libpod-" A ".scope",
          "var/lib/containers/storage/zfs-containers/containers.json",
          "[{\"id\":\"" A "\",\"names\":[\"pea\"]}]", "pea", "podman" },
        { USER "/libpod-" A ".scope", "home/ann/.local/share/" STORAGE "containers.json",
          "[{\"id\":\"" A "\",\"names\":[\"own\"]}]", "own", "podman" },
        // Neither a user nor a container gets the name of the host's container by copying its id.
        { USER "/docker-" A ".scope", "var/lib/docker" DOCKER_CONFIG, "{\"Name\":\"/batch\"}",
          "aaaaaaaaaaaa", "docker" },
        { "/lxc/evil/docker/" A, "var/lib/docker" DOCKER_CONFIG, "{\"Name\":\"/batch\"}",
          "evil/aaaaaaaaaaaa", "docker" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(FakeHost) host = fake_host_new();
        scratch_write(host->files, "etc/passwd", "ann:x:1207:1207::/home/ann:/bin/sh\n", -1);
        scratch_write(host->files, cases[i].file, cases[i].json, -1);
        const Tenant *tenant = find_named(fake_host_start(host), cases[i].cgroup);
        g_assert_cmpstr(tenant->name, ==, cases[i].name);
        g_assert_cmpstr(tenant->runtime, ==, cases[i].runtime);
    }
}

static void test_a_users_json_has_a_lower_limit_than_the_hosts(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    g_autofree char *json =
        g_strdup_printf("%*s", (256 << 10) + 1, "[{\"id\":\"" A "\",\"names\":[\"pea\"]}]");
    scratch_write(host->files, "etc/passwd", "ann:x:1207:1207::/home/ann:/bin/sh\n", -1);
    scratch_write(host->files, "home/ann/.local/share/" STORAGE "containers.json", json, -1);
    scratch_write(host->files, "var/lib/" STORAGE "containers.json", json, -1);
    TenantMap *map = fake_host_start(host);
    g_assert_cmpstr(find_named(map, USER "/libpod-" A ".scope")->name, ==, "aaaaaaaaaaaa");
    g_assert_cmpstr(tenant_map_find_path(map, "/libpod-" A ".scope")->name, ==, "pea");
}

static void test_dockers_data_root_is_followed(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    scratch_write(host->files, "etc/docker/daemon.json", "{\"data-root\": \"/srv/d\"}\r\n", -1);
    scratch_write(host->files, "srv/d" DOCKER_CONFIG, "{\"Name\":\"/batch\"}", -1);
    g_assert_cmpstr(tenant_map_find_path(fake_host_start(host), "/docker/" A)->name, ==, "batch");
}

enum {
    MONITOR = 70,
    INIT = 80,
    CONTAINED = 99999, // the thread that fake_host_add_cgroup() lists
};

static void add_monitored(FakeHost *host, const char *cgroup, const char *monitors_command)
{
    fake_host_add_cgroup(host, cgroup, true);
    fake_host_add_thread(host, (FakeThread){ MONITOR, .command = monitors_command });
    fake_host_add_thread(host, (FakeThread){ INIT, .parent_pid = MONITOR, .cgroup = cgroup,
                                             .command = "conmon -c " A " -n impostor" });
    fake_host_add_thread(host, (FakeThread){ CONTAINED, .parent_pid = INIT, .cgroup = cgroup });
}

static void test_conmon_names_a_container_wherever_its_store_is(void)
{
    static const struct {
        const char *cgroup;
        const char *command;
        const char *name;
    } cases[] = {
        { USER "/libpod-" A ".scope", "conmon --api-version 1 -c " A " -n pea -s", "pea" },
        { "/kubepods/pod1/crio-" A, "conmon -c " A " -n k8s_app_web_shop_uid_0", "shop/web/app" },
        { "/libpod-" A, "conmon -c " B " -n another", "aaaaaaaaaaaa" },
        { "/libpod-" A, "conmon -c " A " -n", "aaaaaaaaaaaa" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(FakeHost) host = fake_host_new();
        add_monitored(host, cases[i].cgroup, cases[i].command);
        g_assert_cmpstr(find_named(fake_host_start(host), cases[i].cgroup)->name, ==,
                        cases[i].name);
    }
}

static void test_a_container_that_is_slow_to_start_is_named(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    fake_host_add_cgroup(host, "/libpod-" A, false);
    TenantMap *map = fake_host_start(host);
    g_assert_cmpstr(find_named(map, "/libpod-" A)->name, ==, "aaaaaaaaaaaa");
    add_monitored(host, "/libpod-" A, "conmon -c " A " -n pea");
    g_assert_cmpstr(find_named(map, "/libpod-" A)->name, ==, "pea");
}

static void test_a_pods_shim_names_its_containers_and_those_inside_follow(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    add_monitored(host, "/kubepods/pod1/" A, "containerd-shim-runc-v2 -namespace k8s.io -id " B);
    g_assert_no_errno(symlink("/srv/state/k8s.io/" B, scratch_path(host->files, "proc/70/cwd")));
    scratch_write(host->files, "proc/70/root/srv/state/k8s.io/" A "/config.json", POD, -1);
    TenantMap *map = fake_host_start(host);
    g_assert_cmpstr(find_named(map, "/kubepods/pod1/" A "/lxc/fig")->name, ==, "shop/web-0/fig");
    g_assert_cmpstr(find_named(map, "/kubepods/pod1/" A)->runtime, ==, "containerd");
}

static void test_children_roll_up_even_after_their_removal(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    TenantMap *map = fake_host_start(host);
    tenant_map_add_cgroup(map, 7, "/lxc.payload.maple");
    tenant_map_add_cgroup(map, 8, "/lxc.payload.maple/system.slice/nginx.service");
    tenant_map_remove_cgroup(map, 8);
    const Tenant *maple = tenant_map_find_cgroup(map, 7);
    g_assert_false(maple->is_gone);
    tenant_map_remove_cgroup(map, 7);
    g_assert_true(maple->is_gone);
    g_assert_true(tenant_map_find_cgroup(map, 8) == maple);
    g_assert_cmpint(tenant_map_find_cgroup(map, 9)->id, ==, HOST_TENANT);
}

static void test_scan_finds_those_with_threads_and_tells_a_restart_apart(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    TenantMap *map = fake_host_start(host);
    fake_host_add_cgroup(host, "/lxc/empty", false);
    uint64_t first = fake_host_add_cgroup(host, "/lxc/birch", true);
    tenant_map_scan(map);
    g_autoptr(GPtrArray) tenants = tenant_map_list(map);
    g_assert_cmpuint(tenants->len, ==, 2);

    fake_host_remove_cgroup(host, "/lxc/birch");
    uint64_t second = fake_host_add_cgroup(host, "/lxc/birch", true);
    tenant_map_scan(map);
    g_assert_true(tenant_map_find_cgroup(map, first)->is_gone);
    g_assert_false(tenant_map_find_cgroup(map, second)->is_gone);
}

static void test_container_cannot_make_tenants_without_end(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    TenantMap *map = fake_host_start(host);
    const Tenant *last = NULL;
    for (int i = 0; i < 2000; i++) {
        g_autofree char *path = g_strdup_printf("/lxc/evil/lxc/%d/lxc/x", i);
        last = tenant_map_find_path(map, path);
    }
    g_autoptr(GPtrArray) tenants = tenant_map_list(map);
    g_assert_cmpuint(tenants->len, <, 600);
    g_assert_cmpstr(last->name, ==, "evil");
}

static void test_tightest_limit_on_the_way_up_counts(void)
{
    g_autoptr(FakeHost) host = fake_host_new();
    scratch_write(host->files, "cgroup/a/cpu.max", "10000 50000\n", -1);
    scratch_write(host->files, "cgroup/a/b/cpu.max", "max 100000\n", -1);
    scratch_write(host->files, "cgroup/a/b/c/cpu.max", "5000 10000\n", -1);
    scratch_write(host->files, "cgroup/a/b/c/cpu.weight", "39\n", -1);
    CpuLimits limits = hierarchy_read_limits(&host->hierarchy, "/a/b/c");
    g_assert_cmpint(limits.quota_us, ==, 10000);
    g_assert_cmpint(limits.period_us, ==, 50000);
    g_assert_cmpint(limits.weight, ==, 39);
}

static void test_path_is_picked_by_hierarchy_and_keeps_its_colons(void)
{
    static const char text[] = "11:cpuset:/no\n1:cpu,cpuacct:/a.slice:cri:b\n0::/two (deleted)\n";
    g_autofree char *v1 = hierarchy_pick_path(&(Hierarchy){ 1 }, text);
    g_autofree char *v2 = hierarchy_pick_path(&(Hierarchy){ 0 }, text);
    g_assert_cmpstr(v1, ==, "/a.slice:cri:b");
    g_assert_cmpstr(v2, ==, "/two");
}

static void test_user_is_mapped_into_its_namespace_and_named_there(void)
{
    g_autoptr(Scratch) proc = scratch_new();
    scratch_write(proc, "9/uid_map", "    0   1000      1\n    1 100000  65536\n", -1);
    scratch_write(proc, "9/root/etc/passwd", "#c:x:33:\nbad\n\nwww:x:33:33::/:\r\nend:x:0", -1);
    static const struct {
        uid_t host_uid;
        const char *user;
    } cases[] = { { 100032, "www" }, { 1000, "end" }, { 100000, "1" }, { 33, NULL } };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        ThreadIds ids = { .host_tid = 9, .host_uid = cases[i].host_uid };
        g_autofree char *user = thread_read_user(scratch_path(proc, "."), &ids);
        g_assert_cmpstr(user, ==, cases[i].user);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/cgroup_tenants/names-come-from-each-runtimes-files",
                    test_names_come_from_each_runtimes_files);
    g_test_add_func("/cgroup_tenants/a-users-json-has-a-lower-limit-than-the-hosts",
                    test_a_users_json_has_a_lower_limit_than_the_hosts);
    g_test_add_func("/cgroup_tenants/dockers-data-root-is-followed",
                    test_dockers_data_root_is_followed);
    g_test_add_func("/cgroup_tenants/a-container-that-is-slow-to-start-is-named",
                    test_a_container_that_is_slow_to_start_is_named);
    g_test_add_func("/cgroup_tenants/conmon-names-a-container-wherever-its-store-is",
                    test_conmon_names_a_container_wherever_its_store_is);
    g_test_add_func("/cgroup_tenants/a-pods-shim-names-its-containers-and-those-inside-follow",
                    test_a_pods_shim_names_its_containers_and_those_inside_follow);
    g_test_add_func("/cgroup_tenants/children-roll-up-even-after-their-removal",
                    test_children_roll_up_even_after_their_removal);
    g_test_add_func("/cgroup_tenants/scan-finds-those-with-threads-and-tells-a-restart-apart",
                    test_scan_finds_those_with_threads_and_tells_a_restart_apart);
    g_test_add_func("/cgroup_tenants/container-cannot-make-tenants-without-end",
                    test_container_cannot_make_tenants_without_end);
    g_test_add_func("/cgroup_tenants/tightest-limit-on-the-way-up-counts",
                    test_tightest_limit_on_the_way_up_counts);
    g_test_add_func("/cgroup_tenants/path-is-picked-by-hierarchy-and-keeps-its-colons",
                    test_path_is_picked_by_hierarchy_and_keeps_its_colons);
    g_test_add_func("/cgroup_tenants/user-is-mapped-into-its-namespace-and-named-there",
                    test_user_is_mapped_into_its_namespace_and_named_there);
    return g_test_run();
}
