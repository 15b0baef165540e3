#include "mapping/vm_domains.h"

#include "mapping/cgroup_path.h"
#include "mapping/error.h"
#include "mapping/libvirt_query.h"

enum {
    FIRST_RETRY_S = 4,
    LAST_RETRY_S = 1024
};

struct VmDomains {
    Registry *registry;
    const char *uri;
    LibvirtQuery *query;
    GError *error;     // of the last query
    bool is_due;       // ask at the next refresh
    int64_t retry_us;  // 0 if no VM lacks its domain
    int retry_delay_s; // doubles with each failure
};

// Anyone can copy a UUID onto a command line, but only libvirt makes libvirt's cgroups.
static bool is_libvirts(const Tenant *tenant)
{
    return tenant->host_pid && g_str_equal(tenant->runtime, LIBVIRT_QEMU);
}

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    VmDomains *domains = data;
    if ((event == TENANT_ADDED || event == TENANT_CHANGED) && is_libvirts(tenant) &&
        !tenant->domain)
        domains->is_due = true;
}

static void give_domain(VmDomains *domains, Tenant *vm, GPtrArray *answer)
{
    for (unsigned i = 0; answer && i < answer->len; i++) {
        const Domain *domain = answer->pdata[i];
        if (g_ascii_strcasecmp(domain->uuid, vm->runtime_id) != 0)
            continue;
        domain_free(vm->domain);
        vm->domain = g_ptr_array_steal_index_fast(answer, i);
        g_free(vm->name);
        vm->name = g_strdup(domain->display_name ? domain->display_name : domain->name);
        registry_changed(domains->registry, vm);
        return;
    }
}

static void on_answer(GPtrArray *answer, const GError *error, void *data)
{
    VmDomains *domains = data;
    g_clear_pointer(&domains->query, libvirt_query_free);
    domains->error = error ? g_error_copy(error) : NULL;

    bool is_any_missing = false;
    g_autoptr(GPtrArray) tenants = registry_list(domains->registry);
    for (unsigned i = 0; i < tenants->len; i++) {
        Tenant *tenant = tenants->pdata[i];
        if (!is_libvirts(tenant))
            continue;
        give_domain(domains, tenant, answer);
        is_any_missing |= !tenant->domain;
    }
    domains->retry_us =
        is_any_missing ? g_get_monotonic_time() + domains->retry_delay_s * G_TIME_SPAN_SECOND : 0;
    domains->retry_delay_s =
        is_any_missing ? MIN(domains->retry_delay_s * 2, LAST_RETRY_S) : FIRST_RETRY_S;
}

VmDomains *vm_domains_new(Registry *registry, const char *uri)
{
    VmDomains *domains = g_new0(VmDomains, 1);
    domains->registry = registry;
    domains->uri = uri;
    domains->retry_delay_s = FIRST_RETRY_S;
    registry_watch(registry, on_tenant, domains);
    if (domains->is_due)
        vm_domains_ask(domains);
    return domains;
}

void vm_domains_free(VmDomains *domains)
{
    registry_unwatch(domains->registry, on_tenant, domains);
    g_clear_pointer(&domains->query, libvirt_query_free);
    g_clear_error(&domains->error);
    g_free(domains);
}

void vm_domains_ask(VmDomains *domains)
{
    if (domains->query || !domains->uri)
        return;
    domains->is_due = false;
    domains->retry_us = 0;
    g_clear_error(&domains->error);
    domains->query = libvirt_query_new(domains->uri, on_answer, domains, &domains->error);
}

bool vm_domains_await(VmDomains *domains, int timeout_ms, GError **error)
{
    if (domains->is_due)
        vm_domains_ask(domains);
    if (domains->query && !libvirt_query_wait(domains->query, timeout_ms)) {
        g_set_error(error, MAPPING_ERROR, 0, "libvirt did not answer within %d ms", timeout_ms);
        return false;
    }
    if (domains->error)
        g_propagate_error(error, g_error_copy(domains->error));
    return !domains->error;
}

void vm_domains_refresh(VmDomains *domains)
{
    if (domains->is_due || (domains->retry_us && g_get_monotonic_time() >= domains->retry_us))
        vm_domains_ask(domains);
}
