#include "host/cli/tenant_table.h"

#include "mapping/container_names.h"
#include "mapping/process.h"

#include <unistd.h>

enum {
    LIBVIRT_PATIENCE_MS = 500,
    NAMES_PATIENCE_MS = 500,
    REASON_PATIENCE_MS = 3000,
};

#define TENANT_COLUMNS "tenant", "tenant_key", "kind", "runtime", "id", "parent"
#define STATE_COLUMNS "state", "state_reason"
#define THREAD_COLUMNS "host_pid", "host_tid", "pid", "tid", "user", "thread", "role", "vcpu"

// clang-format off
static const Display tenant_layout[] = {
    { "tenant", "TENANT" },
    { "kind", "KIND" },
    { "runtime", "RUNTIME" },
    { "id", "ID" },
    { "parent", "PARENT" },
    { "state", "STATE" },
    { "state_reason", "WHY", .is_minor = true },
    { NULL },
};

static const Display thread_layout[] = {
    { "tenant", "TENANT" },
    { "kind", "KIND" },
    { "runtime", "RUNTIME", .is_minor = true },
    { "parent", "PARENT", .is_minor = true },
    { "host_pid", "HOST PID" },
    { "host_tid", "HOST TID" },
    { "pid", "PID" },
    { "user", "USER" },
    { "thread", "THREAD", .is_minor = true },
    { "role", "ROLE" },
    { "vcpu", "VCPU" },
    { "id", "ID", .is_minor = true },
    { NULL },
};
// clang-format on

// Only OpenStack's instances have a better name in libvirt than on their command line.
static bool has_openstack_instance(const TenantMap *map)
{
    g_autoptr(GPtrArray) tenants = tenant_map_list(map);
    for (unsigned i = 0; i < tenants->len; i++) {
        const Tenant *tenant = tenants->pdata[i];
        if (tenant->kind == TENANT_VM && g_str_has_prefix(tenant->name, "instance-"))
            return true;
    }
    return false;
}

TenantMap *tenant_table_map_host(GError **error)
{
    TenantMap *map = tenant_map_new(error);
    if (!map)
        return NULL;
    tenant_map_notice_all(map);
    tenant_map_scan(map);
    tenant_map_await_names(map, NAMES_PATIENCE_MS);
    if (has_openstack_instance(map))
        tenant_map_await_libvirt(map, LIBVIRT_PATIENCE_MS, NULL);
    return map;
}

Table *tenant_table_new(const char *view, bool with_threads)
{
    Table *table = table_new(view, with_threads ? COLUMNS(TENANT_COLUMNS, THREAD_COLUMNS)
                                                : COLUMNS(TENANT_COLUMNS, STATE_COLUMNS));
    table_set_layout(table, with_threads ? thread_layout : tenant_layout);
    return table;
}

static void add_tenant_cells(Table *table, const Tenant *tenant, const char *parent)
{
    g_autofree char *key = tenant->id ? tenant_key(tenant) : NULL;
    table_add_text(table, tenant->name);
    table_add_text(table, key);
    table_add_text(table, tenant_kind_name(tenant->kind));
    table_add_text(table, tenant->runtime);
    table_add_text(table, tenant->runtime_id);
    table_add_text(table, parent);
}

static void add_identity(Table *table, const TenantMap *map, const Tenant *tenant)
{
    const Tenant *parent = tenant_map_get(map, tenant->parent);
    add_tenant_cells(table, tenant, parent ? parent->name : NULL);
    if (geteuid() != 0)
        table_warn(table, "without root, other users' VMs and containers' names may be missing" HINT
                          "run it with sudo");
}

// A VM that is seen to run does. Only libvirt knows why another does not, and whether one without
// KVM is paused or idle.
void tenant_table_look_at_states(TenantMap *map, const GPtrArray *tenants)
{
    bool wants_libvirt = false;
    for (unsigned i = 0; i < tenants->len; i++) {
        const Tenant *tenant = tenants->pdata[i];
        tenant_map_look_at_state(map, tenant, &(StateClues){ 0 });
        wants_libvirt |=
            tenant->kind == TENANT_VM &&
            (tenant->hardware.is_emulated || tenant_map_state(map, tenant).kind != STATE_RUNNING);
    }
    if (wants_libvirt)
        tenant_map_await_libvirt(map, REASON_PATIENCE_MS, NULL);
}

// Without root, what a VM's threads wait for cannot be read.
void tenant_table_add(Table *table, TenantMap *map, const Tenant *tenant)
{
    add_identity(table, map, tenant);
    TenantState state = tenant_map_state(map, tenant);
    bool is_known = tenant_has_state(tenant) &&
                    (state.kind != STATE_RUNNING || tenant->kind != TENANT_VM || geteuid() == 0);
    table_add_text(table, is_known ? state_kind_name(state.kind) : NULL);
    table_add_text(table, state_reason_name(state.reason));
}

// Whatever is 0 or NULL is unknown, but for the vCPU.
typedef struct {
    ThreadIds ids;
    const char *user;
    const char *name;
    const char *role;
    Figure vcpu;
} ThreadCells;

static void add_thread_cells(Table *table, const ThreadCells *cells)
{
    const pid_t ids[] = { cells->ids.host_pid, cells->ids.host_tid, cells->ids.pid,
                          cells->ids.tid };
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++)
        table_add_figure(table, ids[i] ? ids[i] : UNKNOWN);
    table_add_text(table, cells->user);
    table_add_text(table, cells->name);
    table_add_text(table, cells->role);
    table_add_figure(table, cells->vcpu);
}

bool tenant_table_add_thread(Table *table, TenantMap *map, pid_t host_tid)
{
    ThreadIds ids;
    ThreadStat stat;
    ThreadOwner owner;
    if (!thread_read_ids("/proc", host_tid, &ids) || !thread_read_stat("/proc", host_tid, &stat) ||
        !tenant_map_find_thread(map, host_tid, &owner))
        return false;
    g_autofree char *user = thread_read_user("/proc", &ids);
    add_identity(table, map, owner.tenant);
    add_thread_cells(table, &(ThreadCells){ ids, user, stat.name, thread_role_name(owner.role),
                                            owner.vcpu ? owner.vcpu->index : UNKNOWN });
    return true;
}

void tenant_table_add_vcpu(Table *table, const TenantMap *map, const Tenant *vm, const Vcpu *vcpu)
{
    add_identity(table, map, vm);
    add_thread_cells(table,
                     &(ThreadCells){ .ids = { .host_pid = vm->host_pid, .pid = vm->inner_pid },
                                     .role = thread_role_name(ROLE_VCPU),
                                     .vcpu = vcpu->index });
}

// libvirt gives each kind of thread a cgroup of its own.
static ThreadCells thread_cells_from_leaf(const char *leaf)
{
    ThreadCells cells = { .vcpu = UNKNOWN };
    gint64 index = 0;
    if (g_str_has_prefix(leaf, "/vcpu") &&
        g_ascii_string_to_signed(leaf + strlen("/vcpu"), 10, 0, INT_MAX, &index, NULL))
        cells = (ThreadCells){ .role = thread_role_name(ROLE_VCPU), .vcpu = index };
    else if (g_str_has_prefix(leaf, "/iothread"))
        cells.role = thread_role_name(ROLE_IO);
    else if (g_str_equal(leaf, "/emulator"))
        cells.role = thread_role_name(ROLE_EMULATOR);
    return cells;
}

void tenant_table_add_cgroup(Table *table, const char *path)
{
    CgroupOwners found;
    cgroup_path_classify(path, &found);
    g_autoptr(ContainerNames) names = container_names_new("");
    g_autofree char *parent = NULL;
    g_autofree char *name = NULL;
    Tenant tenant = { 0 };
    for (CgroupOwner *owner = found.owners; owner < found.owners + found.count; owner++) {
        tenant.kind = owner->kind;
        tenant.runtime_id = *owner->id ? owner->id : NULL;
        g_free(parent);
        parent = name;
        OwnerName chosen = container_names_choose(names, owner, parent);
        tenant.runtime = chosen.runtime;
        char *at_home =
            chosen.is_provisional ? container_name_from_home("", owner, &tenant.runtime) : NULL;
        if (at_home)
            g_free(chosen.name);
        name = tenant.name = at_home ? at_home : chosen.name;
    }
    add_tenant_cells(table, &tenant, parent);

    const char *leaf = strrchr(path + found.owners[0].path_length, '/');
    ThreadCells cells = thread_cells_from_leaf(leaf && tenant.kind == TENANT_VM ? leaf : "");
    add_thread_cells(table, &cells);
}
