#include "host/cli/cli.h"
#include "host/cli/print.h"
#include "host/cli/tenant_table.h"

#include <stdlib.h>

// VMs first, and the host last.
static int compare_tenants(const void *a, const void *b)
{
    const Tenant *left = *(const Tenant *const *)a;
    const Tenant *right = *(const Tenant *const *)b;
    if (left->kind != right->kind)
        return (int)right->kind - (int)left->kind;
    return strverscmp(left->name, right->name);
}

static void add_threads(Table *table, TenantMap *map, const Tenant *tenant)
{
    for (unsigned i = 0; tenant->vcpus && i < tenant->vcpus->len; i++) {
        const Vcpu *vcpu = &g_array_index(tenant->vcpus, Vcpu, i);
        if (!vcpu->host_tid || !tenant_table_add_thread(table, map, vcpu->host_tid))
            tenant_table_add_vcpu(table, map, tenant, vcpu);
    }
    g_autoptr(GArray) tids = tenant_map_list_threads(map, tenant);
    for (unsigned i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        if (!tenant_find_vcpu(tenant, tid))
            tenant_table_add_thread(table, map, tid);
    }
}

static bool print_list(bool with_threads, Format format, GError **error)
{
    g_autoptr(TenantMap) map = tenant_table_map_host(error);
    if (!map)
        return false;
    g_autoptr(GPtrArray) tenants = tenant_map_list(map);
    if (!with_threads)
        tenant_table_look_at_states(map, tenants);
    g_ptr_array_sort(tenants, compare_tenants);

    g_autoptr(Table) table = tenant_table_new("list", with_threads);
    for (unsigned i = 0; i < tenants->len; i++) {
        const Tenant *tenant = tenants->pdata[i];
        if (!with_threads)
            tenant_table_add(table, map, tenant);
        else if (tenant->kind != TENANT_HOST)
            add_threads(table, map, tenant);
    }
    return print_table(table, format, error);
}

static int run(const Command *command, int argc, char **argv)
{
    gboolean with_threads = false;
    const GOptionEntry entries[] = {
        { "threads", 0, 0, G_OPTION_ARG_NONE, &with_threads,
          "List each tenant's threads, with the host TID of each vCPU" },
        { NULL },
    };
    Format format;
    options_parse(command, &argc, argv, entries, print_options(&format), NULL);
    if (argc > 1)
        return cli_usage(command, "%s: unexpected argument", argv[1]);

    g_autoptr(GError) error = NULL;
    return print_list(with_threads, format, &error) ? EXIT_SUCCESS : cli_fail(error);
}

const Command list_command = {
    .name = "list",
    .arguments = "",
    .summary = "List the VMs, containers and services that run now",
    .example = "virtprof list --threads",
    .run = run,
};
