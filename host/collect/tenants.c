// Keeps the tenant map for the other sources, and records each tenant and vCPU that it finds.

#include "host/collect/source.h"
#include "mapping/tenant_map.h"

enum {
    SCAN_DELAY_MS = 100, // the scan is slow on a crowded host, so it comes after the start
    NAMES_PATIENCE_MS = 300,
};

typedef struct {
    Collection *collection;
    TenantMap *map;
    unsigned scan_timer;
} Tenants;

static const char *model_or_null(const char *model)
{
    return *model ? model : NULL;
}

static void put_hardware(Writer *writer, const Tenant *vm)
{
    static const char *const balloons[] = {
        [BALLOON_PLAIN] = "plain", [BALLOON_REPORTING] = "reporting"
    };
    const VmHardware *hardware = &vm->hardware;
    writer_put(writer, "tenant", field_id("id", vm->id),
               field_text("accelerator", hardware->is_emulated ? "tcg" : "kvm"),
               field_figure("memory_bytes", hardware->memory_bytes ?: UNKNOWN),
               field_text("emulated_disk", model_or_null(hardware->emulated_disk)),
               field_text("emulated_nic", model_or_null(hardware->emulated_nic)),
               field_figure("io_threads", hardware->is_described ? hardware->io_threads : UNKNOWN),
               field_text("balloon", balloons[hardware->balloon]));
}

static void put_identity(Writer *writer, const Tenant *tenant)
{
    g_autofree char *key = tenant_key(tenant);
    writer_put(writer, "tenant", field_id("id", tenant->id), field_text("key", key),
               field_text("name", tenant->name), field_text("kind", tenant_kind_name(tenant->kind)),
               field_text("runtime", tenant->runtime), field_text("runtime_id", tenant->runtime_id),
               field_id("parent", tenant->parent), field_id("host_pid", tenant->host_pid),
               field_text("cgroup", tenant->cgroup));
    if (tenant->host_pid)
        put_hardware(writer, tenant);
    for (unsigned i = 0; tenant->vcpus && i < tenant->vcpus->len; i++) {
        const Vcpu *vcpu = &g_array_index(tenant->vcpus, Vcpu, i);
        writer_put(writer, "vcpu", field_id("id", vcpu->id), field_id("tenant", tenant->id),
                   field_figure("vcpu", vcpu->index), field_figure("vcpu_id", vcpu->kvm_id),
                   field_id("host_tid", vcpu->host_tid));
    }
}

static void put_departure(const Collection *collection, const Tenant *tenant)
{
    int64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    Field gone =
        field_figure("gone_ns", collection->origin_ns ? now_ns - collection->origin_ns : 0);
    writer_put(collection->writer, "tenant", field_id("id", tenant->id), gone);
    for (unsigned i = 0; tenant->vcpus && i < tenant->vcpus->len; i++)
        writer_put(collection->writer, "vcpu",
                   field_id("id", g_array_index(tenant->vcpus, Vcpu, i).id), gone);
}

// Tenants that never run would otherwise be missing.
static gboolean scan(void *state)
{
    Tenants *tenants = state;
    g_clear_handle_id(&tenants->scan_timer, g_source_remove);
    tenant_map_scan(tenants->map);
    return G_SOURCE_REMOVE;
}

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    const Tenants *tenants = data;
    if (event == TENANT_ADDED || event == TENANT_CHANGED)
        put_identity(tenants->collection->writer, tenant);
    else if (event == TENANT_GONE)
        put_departure(tenants->collection, tenant);
}

static void *tenants_open(Collection *collection, GError **error)
{
    collection->tenants = tenant_map_new(error);
    if (!collection->tenants)
        return NULL;
    Tenants *tenants = g_new0(Tenants, 1);
    tenants->collection = collection;
    tenants->map = collection->tenants;
    tenants->scan_timer = g_timeout_add(SCAN_DELAY_MS, scan, tenants);
    tenant_map_watch(tenants->map, on_tenant, tenants);
    if (!tenant_map_hierarchy(tenants->map)->mount)
        writer_warn(collection->writer,
                    "no cgroup hierarchy is mounted, so containers may count as the host" HINT
                    "mount -t cgroup2 none /sys/fs/cgroup");
    return tenants;
}

static void tenants_flush(void *state, const Tick *tick)
{
    Tenants *tenants = state;
    tenant_map_refresh(tenants->map);
    if (tick->is_last && tenants->scan_timer)
        scan(tenants);
}

static void tenants_finish(void *state)
{
    const Tenants *tenants = state;
    tenant_map_await_names(tenants->map, NAMES_PATIENCE_MS);
}

static void tenants_free(void *state)
{
    Tenants *tenants = state;
    g_clear_handle_id(&tenants->scan_timer, g_source_remove);
    tenant_map_free(tenants->map);
    g_free(tenants);
}

const Source tenants_source = {
    .name = "tenants",
    .is_required = true,
    .provides = PART_TENANTS,
    .open = tenants_open,
    .flush = tenants_flush,
    .finish = tenants_finish,
    .free = tenants_free,
};
