#include "mapping/vm_domains.h"

#include "base/clock.h"
#include "mapping/cgroup_path.h"
#include "mapping/libvirt_link.h"

// The wait before a new connection doubles with each that did not last.
enum {
    FIRST_RETRY_S = 1,
    LAST_RETRY_S = 256,
    LASTING_S = 60,
};

typedef struct {
    Tenant *tenant;
    char **addresses; // that came for the description which is on its way
    bool wants_description;
    bool wants_disks;

    int64_t found_ns; // 0 once libvirt has given its state
    TenantState state;
    bool has_run;
    bool is_migrating_out;
    int64_t job_changed_ns; // 0 unless the job is being asked for because of that
} LibvirtVm;

struct VmDomains {
    Registry *registry;
    TenantStates *states;
    const char *uri;
    GHashTable *vms; // of LibvirtVm, by UUID
    LibvirtLink *link;
    int64_t linked_us;
    int64_t retry_us; // when a link that has broken is replaced
    int retry_delay_s;
    int64_t former_cpu_ns; // the daemon's, for earlier links
};

static void vm_free(void *data)
{
    LibvirtVm *vm = data;
    g_strfreev(vm->addresses);
    g_free(vm);
}

// Anyone can copy a UUID onto a command line, but only libvirt makes libvirt's cgroups.
static bool is_libvirts(const Tenant *tenant)
{
    return tenant->host_pid && g_str_equal(tenant->runtime, LIBVIRT_QEMU) &&
           g_uuid_string_is_valid(tenant->runtime_id);
}

static LibvirtVm *find_vm(const VmDomains *domains, const Tenant *tenant)
{
    LibvirtVm *vm =
        tenant->runtime_id ? g_hash_table_lookup(domains->vms, tenant->runtime_id) : NULL;
    return vm && vm->tenant == tenant ? vm : NULL;
}

// Asking

static bool ask(const VmDomains *domains, const LibvirtVm *vm, LibvirtMessageKind request,
                const char *text)
{
    return domains->link && libvirt_link_ask(domains->link, request, vm->tenant->runtime_id, text);
}

// An answer that is on its way may be older than the reason to ask.
static void ask_for_description(const VmDomains *domains, LibvirtVm *vm)
{
    vm->wants_description = !ask(domains, vm, LIBVIRT_DESCRIBE, NULL);
}

static void ask_for_disks(const VmDomains *domains, LibvirtVm *vm)
{
    const Domain *domain = vm->tenant->domain;
    vm->wants_disks = !domain;
    // A QEMU that is stopped would not answer the daemon.
    StateReason reason = tenant_states_get(domains->states, vm->tenant).reason;
    if (!domain || domain->disks->len == 0 || reason == REASON_STOPPED || reason == REASON_FROZEN)
        return;
    g_autoptr(GString) targets = g_string_new(NULL);
    for (unsigned i = 0; i < domain->disks->len; i++)
        g_string_append_printf(targets, i ? " %s" : "%s",
                               g_array_index(domain->disks, DomainDisk, i).target);
    ask(domains, vm, LIBVIRT_GET_DISKS, targets->str);
}

static void ask_for_all(const VmDomains *domains, LibvirtVm *vm)
{
    ask_for_description(domains, vm);
    vm->job_changed_ns = vm->found_ns;
    ask(domains, vm, LIBVIRT_GET_JOB, NULL);
}

// Answers

// Only the source of a migration can be asked for its job.
static void tell_state(const VmDomains *domains, const LibvirtVm *vm, int64_t time_ns)
{
    TenantState state = vm->state;
    bool is_arriving = vm->tenant->is_incoming && !vm->has_run;
    if (vm->is_migrating_out && state.kind != STATE_PAUSED)
        state = (TenantState){ STATE_MIGRATING, REASON_OUT };
    else if (is_arriving && state.reason == REASON_STARTING)
        state = (TenantState){ STATE_MIGRATING, REASON_IN };
    else if (state.kind == STATE_MIGRATING && state.reason == REASON_UNKNOWN)
        state.reason = is_arriving ? REASON_IN : REASON_OUT;
    tenant_states_set_libvirts(domains->states, vm->tenant, state, time_ns);
}

// The first state that we hear of is taken to have held since the VM was found.
static void take_state(const VmDomains *domains, LibvirtVm *vm, const LibvirtMessage *message)
{
    vm->state = message->state;
    vm->has_run |= vm->state.kind == STATE_RUNNING;
    tell_state(domains, vm, vm->found_ns ?: message->time_ns);
    vm->found_ns = 0;
}

static void take_job(const VmDomains *domains, LibvirtVm *vm, const LibvirtMessage *message)
{
    bool has_changed = vm->is_migrating_out != message->is_migrating_out;
    vm->is_migrating_out = message->is_migrating_out;
    if (has_changed && !vm->found_ns)
        tell_state(domains, vm, vm->job_changed_ns ?: message->time_ns);
    vm->job_changed_ns = 0;
}

static void note_balloon(const VmDomains *domains, const Tenant *vm, int64_t former_bytes,
                         int64_t time_ns)
{
    int64_t bytes = vm->domain->balloon_bytes;
    if (former_bytes >= 0 && bytes >= 0 && bytes != former_bytes)
        tenant_states_move_balloon(domains->states, vm, bytes - former_bytes, time_ns);
}

static void take_balloon(const VmDomains *domains, Tenant *vm, const LibvirtMessage *message)
{
    int64_t former_bytes = vm->domain->balloon_bytes;
    domain_set_current_memory(vm->domain, message->current_bytes);
    note_balloon(domains, vm, former_bytes, message->time_ns);
}

static void set_counters(Domain *domain, const char *target, const DiskCounters *counters,
                         int64_t time_ns)
{
    DomainDisk *disk = domain_find_disk(domain, target);
    if (disk) {
        memcpy(disk->counters, counters, sizeof disk->counters);
        disk->read_at_ns = time_ns;
    }
}

static void take_xml(const VmDomains *domains, LibvirtVm *vm, const LibvirtMessage *message)
{
    Domain *domain = domain_parse(message->text, NULL);
    if (!domain)
        return;
    Tenant *tenant = vm->tenant;
    g_autoptr(Domain) former = tenant->domain;
    for (unsigned i = 0; former && i < former->disks->len; i++) {
        const DomainDisk *disk = &g_array_index(former->disks, DomainDisk, i);
        set_counters(domain, disk->target, disk->counters, disk->read_at_ns);
    }
    if (vm->addresses) {
        g_strfreev(domain->addresses);
        domain->addresses = g_steal_pointer(&vm->addresses);
    }
    tenant->domain = domain;
    tenant->hardware = domain->hardware;
    g_free(tenant->name);
    tenant->name = g_strdup(domain->display_name ?: domain->name);
    note_balloon(domains, tenant, former ? former->balloon_bytes : -1, message->time_ns);
    registry_changed(domains->registry, tenant);
    if (vm->wants_disks)
        ask_for_disks(domains, vm);
}

static void take_failure(VmDomains *domains)
{
    int64_t now_us = g_get_monotonic_time();
    if (now_us - domains->linked_us >= LASTING_S * G_TIME_SPAN_SECOND)
        domains->retry_delay_s = FIRST_RETRY_S;
    domains->retry_us = now_us + domains->retry_delay_s * G_TIME_SPAN_SECOND;
    domains->retry_delay_s = MIN(domains->retry_delay_s * 2, LAST_RETRY_S);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, domains->vms);
    for (LibvirtVm *vm; g_hash_table_iter_next(&iterator, NULL, (void **)&vm);) {
        vm->is_migrating_out = false;
        tenant_states_lose_libvirt(domains->states, vm->tenant);
    }
}

static void on_message(const LibvirtMessage *message, void *data)
{
    VmDomains *domains = data;
    if (message->kind == LIBVIRT_FAILED)
        take_failure(domains);
    LibvirtVm *vm = g_hash_table_lookup(domains->vms, message->uuid);
    if (!vm)
        return;
    Domain *domain = vm->tenant->domain;
    switch (message->kind) {
    case LIBVIRT_STATE:
        take_state(domains, vm, message);
        break;
    case LIBVIRT_ADDRESSES:
        g_strfreev(vm->addresses);
        vm->addresses = g_strsplit(message->text, " ", 0);
        break;
    case LIBVIRT_XML:
        take_xml(domains, vm, message);
        break;
    case LIBVIRT_JOB:
        take_job(domains, vm, message);
        break;
    case LIBVIRT_DISK:
        if (domain)
            set_counters(domain, message->text, message->counters, message->time_ns);
        break;
    case LIBVIRT_BALLOON:
        if (domain)
            take_balloon(domains, vm->tenant, message);
        break;
    case LIBVIRT_XML_CHANGED:
        ask_for_description(domains, vm);
        break;
    case LIBVIRT_JOB_CHANGED:
        if (!vm->is_migrating_out && ask(domains, vm, LIBVIRT_GET_JOB, NULL))
            vm->job_changed_ns = message->time_ns;
        break;
    case LIBVIRT_DONE:
        if (vm->wants_description)
            ask_for_description(domains, vm);
        break;
    default:
        break;
    }
}

// The connection

static void disconnect(VmDomains *domains)
{
    if (domains->link)
        domains->former_cpu_ns += libvirt_link_cpu(domains->link).daemon_ns;
    g_clear_pointer(&domains->link, libvirt_link_free);
}

static bool is_connected(const VmDomains *domains)
{
    return domains->link && !libvirt_link_is_broken(domains->link);
}

static void connect_anew(VmDomains *domains)
{
    disconnect(domains);
    if (!domains->uri || g_hash_table_size(domains->vms) == 0)
        return;
    domains->linked_us = g_get_monotonic_time();
    domains->link = libvirt_link_new(domains->uri, on_message, domains);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, domains->vms);
    for (LibvirtVm *vm; g_hash_table_iter_next(&iterator, NULL, (void **)&vm);)
        ask_for_all(domains, vm);
}

// A domain that is started again keeps its UUID.
static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    VmDomains *domains = data;
    if (!is_libvirts(tenant))
        return;
    const LibvirtVm *holder = g_hash_table_lookup(domains->vms, tenant->runtime_id);
    if (event == TENANT_GONE && find_vm(domains, tenant))
        g_hash_table_remove(domains->vms, tenant->runtime_id);
    if (tenant->is_gone || (holder && holder->tenant->id >= tenant->id))
        return;
    LibvirtVm *vm = g_new(LibvirtVm, 1);
    *vm = (LibvirtVm){ registry_get(domains->registry, tenant->id),
                       .found_ns = clock_now_ns(CLOCK_MONOTONIC) };
    g_hash_table_insert(domains->vms, g_strdup(tenant->runtime_id), vm);
    if (domains->link)
        ask_for_all(domains, vm);
    else
        connect_anew(domains);
}

VmDomains *vm_domains_new(Registry *registry, TenantStates *states, const char *uri)
{
    VmDomains *domains = g_new(VmDomains, 1);
    *domains = (VmDomains){ registry, states, uri,
                            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, vm_free),
                            .retry_delay_s = FIRST_RETRY_S };
    registry_watch(registry, on_tenant, domains);
    return domains;
}

void vm_domains_free(VmDomains *domains)
{
    registry_unwatch(domains->registry, on_tenant, domains);
    disconnect(domains);
    g_hash_table_unref(domains->vms);
    g_free(domains);
}

void vm_domains_ask(VmDomains *domains)
{
    if (!is_connected(domains)) {
        connect_anew(domains);
        return;
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, domains->vms);
    for (LibvirtVm *vm; g_hash_table_iter_next(&iterator, NULL, (void **)&vm);)
        ask(domains, vm, LIBVIRT_DESCRIBE, NULL);
}

void vm_domains_poll_disks(VmDomains *domains, const Tenant *tenant)
{
    LibvirtVm *vm = find_vm(domains, tenant);
    if (vm)
        ask_for_disks(domains, vm);
}

bool vm_domains_await(VmDomains *domains, int timeout_ms, GError **error)
{
    return !domains->link || libvirt_link_wait(domains->link, timeout_ms, error);
}

// libvirt has no event for a migration that is cancelled.
void vm_domains_refresh(VmDomains *domains)
{
    if (g_hash_table_size(domains->vms) == 0 ||
        (!is_connected(domains) && g_get_monotonic_time() >= domains->retry_us))
        connect_anew(domains);
    if (!is_connected(domains))
        return;
    libvirt_link_refresh(domains->link);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, domains->vms);
    for (LibvirtVm *vm; g_hash_table_iter_next(&iterator, NULL, (void **)&vm);)
        if (vm->is_migrating_out)
            ask(domains, vm, LIBVIRT_GET_JOB, NULL);
}

LibvirtCpu vm_domains_cpu(const VmDomains *domains)
{
    LibvirtCpu cpu = domains->link ? libvirt_link_cpu(domains->link) : (LibvirtCpu){ 0 };
    cpu.daemon_ns += domains->former_cpu_ns;
    return cpu;
}
