#include "host/analysis/nearest.h"
#include "host/cli/cli.h"
#include "host/cli/print.h"
#include "host/cli/tenant_table.h"
#include "mapping/error.h"
#include "mapping/process.h"

#include <stdlib.h>

enum {
    SHORTEST_ID_PREFIX = 12
};

static bool is_called(const Tenant *tenant, const char *name)
{
    g_autofree char *key = tenant_key(tenant);
    if (g_str_equal(tenant->name, name) || g_str_equal(key, name))
        return true;
    // A container inside another chooses its own id, so it may have copied one.
    return tenant->runtime_id && !tenant->parent && strlen(name) >= SHORTEST_ID_PREFIX &&
           g_str_has_prefix(tenant->runtime_id, name);
}

// A VM in a container has its PIDs in that container's namespace.
static bool is_within(const TenantMap *map, const Tenant *tenant, const char *name)
{
    if (is_called(tenant, name))
        return true;
    const Tenant *parent = tenant_map_get(map, tenant->parent);
    return tenant->kind == TENANT_VM && parent && is_called(parent, name);
}

static void add_matching_threads(Table *table, TenantMap *map, const Tenant *tenant, pid_t inner)
{
    g_autoptr(GArray) tids = tenant_map_list_threads(map, tenant);
    for (unsigned i = 0; i < tids->len; i++) {
        ThreadIds ids;
        if (thread_read_ids("/proc", g_array_index(tids, pid_t, i), &ids) && ids.tid == inner)
            tenant_table_add_thread(table, map, ids.host_tid);
    }
}

static void set_unknown_tenant(GError **error, const GPtrArray *tenants, const char *name)
{
    g_autofree const char **names = g_new0(const char *, tenants->len + 1);
    for (unsigned i = 0; i < tenants->len; i++)
        names[i] = ((const Tenant *)tenants->pdata[i])->name;
    g_autofree char *hint = nearest_hint(name, names, "tenants");
    g_set_error(error, MAPPING_ERROR, 0, "%s: no such tenant" HINT "%s", name, hint);
}

static bool add_inner_thread(Table *table, TenantMap *map, const char *name, pid_t inner,
                             GError **error)
{
    const Tenant *named = NULL;
    g_autoptr(GPtrArray) tenants = tenant_map_list(map);
    for (unsigned i = 0; i < tenants->len; i++) {
        if (is_called(tenants->pdata[i], name))
            named = tenants->pdata[i];
        if (is_within(map, tenants->pdata[i], name))
            add_matching_threads(table, map, tenants->pdata[i], inner);
    }
    if (table_length(table) > 0)
        return true;
    if (!named)
        set_unknown_tenant(error, tenants, name);
    else
        g_set_error(error, MAPPING_ERROR, 0, "%s: no process or thread %d in it" HINT "%s", name,
                    inner,
                    named->kind == TENANT_VM
                        ? "a guest's processes have no host PID; record --guest-memory shows them"
                        : "virtprof list --threads shows what it has");
    return false;
}

// With no TENANT, the PID is the host's.
static bool add_thread(Table *table, const char *tenant, pid_t pid, GError **error)
{
    g_autoptr(TenantMap) map = tenant_table_map_host(error);
    if (!map)
        return false;
    if (tenant)
        return add_inner_thread(table, map, tenant, pid, error);
    if (tenant_table_add_thread(table, map, pid))
        return true;
    g_set_error(error, MAPPING_ERROR, 0,
                "%d: no such process or thread" HINT "give a PID inside a container as TENANT:PID",
                pid);
    return false;
}

static int run(const Command *command, int argc, char **argv)
{
    g_autofree char *cgroup = NULL;
    const GOptionEntry entries[] = {
        { "cgroup", 0, 0, G_OPTION_ARG_FILENAME, &cgroup,
          "Classify a cgroup by its path, which need not exist", "PATH" },
        { NULL },
    };
    Format format;
    options_parse(command, &argc, argv, entries, print_options(&format), NULL);
    if (argc != (cgroup ? 1 : 2))
        return cli_usage(command, "give one of PID, TENANT:PID and --cgroup PATH");

    g_autoptr(GError) error = NULL;
    g_autoptr(Table) table = tenant_table_new("which", true);
    if (cgroup) {
        tenant_table_add_cgroup(table, cgroup);
    } else {
        const char *colon = strrchr(argv[1], ':');
        g_autofree char *tenant = colon ? g_strndup(argv[1], (size_t)(colon - argv[1])) : NULL;
        gint64 pid = 0;
        if (!g_ascii_string_to_signed(colon ? colon + 1 : argv[1], 10, 1, INT_MAX, &pid, NULL))
            return cli_usage(command, "%s: neither a PID nor TENANT:PID", argv[1]);
        if (!add_thread(table, tenant, (pid_t)pid, &error))
            return cli_fail(error);
    }
    return print_table(table, format, &error) ? EXIT_SUCCESS : cli_fail(error);
}

const Command which_command = {
    .name = "which",
    .arguments = "PID | TENANT:PID | --cgroup PATH",
    .summary = "Say whose a process, thread or cgroup is",
    .example = "virtprof which cache-01:7",
    .run = run,
};
