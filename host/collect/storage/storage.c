// Each VM's requests to its disks, as its guest feels them. libvirt has QEMU's own sums, for any
// back end. For any other VM we time the requests that its VMM makes of files.

#include "host/collect/storage/domain_disks.h"
#include "host/collect/storage/vmm_disks.h"
#include "host/collect/storage/vmm_requests.h"
#include "mapping/cgroup_path.h"
#include "mapping/domain.h"

// After so long without an answer, libvirt is taken not to give one.
#define SILENCE_NS (3 * NS_PER_S)
// The hooks outlast the last VM that needs them by so long, since another may follow.
#define HOOKS_KEPT_NS (60 * NS_PER_S)

enum {
    FIRST_PATIENCE_MS = 300,
    LAST_PATIENCE_MS = 1000,
    POLL_LEAD_MS = 100, // before an interval ends, so that the answers belong to it
    // It is under the rate that the tenant map allows, which leaves the burst for the last reading.
    DISKS_PER_SECOND = 8,
};

typedef struct {
    const Tenant *tenant;
    DomainDisks disks;

    // The rest is for a VM that libvirt does not describe.
    int64_t looked_ns; // when its files were last looked at, or else when it was found
    pid_t looked_pid;  // 0 until then
    bool has_file;
    bool is_seen; // to read or write
    const char *other_back_end;
} Vm;

typedef struct {
    Collection *collection;
    GHashTable *vms; // by TenantId
    VmmRequests *requests;
    bool has_tried_bpf;
    int64_t hooks_needed_ns; // in the recording's time
    unsigned poll_timer;
    double poll_credit; // in disks
} Storage;

static bool is_libvirts(const Vm *vm)
{
    return g_strcmp0(vm->tenant->runtime, LIBVIRT_QEMU) == 0;
}

static void stop_timing(const Storage *storage, Vm *vm)
{
    if (vm->has_file && storage->requests)
        vmm_requests_remove(storage->requests, vm->looked_pid);
    vm->has_file = false;
    vm->looked_pid = 0;
}

// Only a host that has a VM to time pays for the hooks.
static void look_at_vmm(Storage *storage, Vm *vm)
{
    pid_t host_pid = vm->tenant->host_pid;
    if (!vm->looked_pid)
        vm->other_back_end = vmm_find_other_back_end(host_pid);
    vm->looked_pid = host_pid;
    vm->looked_ns = clock_now_ns(CLOCK_MONOTONIC);
    vm->has_file = vmm_has_disk_file(host_pid);
    if (!vm->has_file)
        return;
    if (!storage->has_tried_bpf)
        storage->requests = vmm_requests_new(storage->collection);
    storage->has_tried_bpf = true;
    if (storage->requests)
        vmm_requests_add(storage->requests, host_pid, vm->tenant->id);
}

// Looks at each new VMM, and again at one of those that had no file, which may have gained one.
// libvirt is given time to describe those of its VMs that were found after LIBVIRT_DUE_NS.
static void look_at_vmms(Storage *storage, int64_t libvirt_due_ns)
{
    Vm *oldest = NULL;
    FOR_EACH_VALUE(Vm, vm, storage->vms) {
        if (vm->tenant->domain || !vm->tenant->host_pid || vm->has_file)
            continue;
        if (vm->looked_pid && (!oldest || vm->looked_ns < oldest->looked_ns))
            oldest = vm;
        else if (!vm->looked_pid && (!is_libvirts(vm) || vm->looked_ns <= libvirt_due_ns))
            look_at_vmm(storage, vm);
    }
    if (oldest)
        look_at_vmm(storage, oldest);
}

static void free_vm(void *vm)
{
    domain_disks_clear(&((Vm *)vm)->disks);
    g_free(vm);
}

static void on_tenant(const Tenant *tenant, TenantEvent event G_GNUC_UNUSED, void *data)
{
    const Storage *storage = data;
    Vm *vm = g_hash_table_lookup(storage->vms, &tenant->id);
    if (vm && (tenant->is_gone || tenant->domain || tenant->host_pid != vm->looked_pid))
        stop_timing(storage, vm);
    if (vm && tenant->is_gone) {
        g_hash_table_remove(storage->vms, &tenant->id);
    } else if (!vm && !tenant->is_gone && tenant->kind == TENANT_VM) {
        vm = g_new(Vm, 1);
        *vm = (Vm){ tenant, .looked_ns = clock_now_ns(CLOCK_MONOTONIC) };
        g_hash_table_insert(storage->vms, (void *)&tenant->id, vm);
    }
}

static bool has_domain_disks(const Vm *vm)
{
    return vm->tenant->domain && vm->tenant->domain->disks->len > 0;
}

// Where libvirt has not described a VM yet, the question waits for that.
static void poll_all(const Storage *storage, int patience_ms)
{
    bool has_asked = false;
    FOR_EACH_VALUE(Vm, vm, storage->vms) {
        if (has_domain_disks(vm) ||
            (!storage->collection->origin_ns && !vm->tenant->domain && is_libvirts(vm))) {
            domain_disks_ask(&vm->disks, storage->collection->tenants, vm->tenant);
            has_asked = true;
        }
    }
    if (has_asked)
        tenant_map_await_libvirt(storage->collection->tenants, patience_ms, NULL);
}

static int compare_due(const void *a, const void *b)
{
    int64_t left_ns = domain_disks_due_ns(&(*(Vm *const *)a)->disks);
    int64_t right_ns = domain_disks_due_ns(&(*(Vm *const *)b)->disks);
    return (left_ns > right_ns) - (left_ns < right_ns);
}

static gboolean poll_due(void *data)
{
    Storage *storage = data;
    storage->poll_timer = 0;
    int64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    g_autoptr(GPtrArray) due = g_ptr_array_new();
    FOR_EACH_VALUE(Vm, vm, storage->vms)
        if (has_domain_disks(vm) && domain_disks_due_ns(&vm->disks) <= now_ns &&
            now_ns - vm->disks.asked_ns > SILENCE_NS)
            g_ptr_array_add(due, vm);
    g_ptr_array_sort(due, compare_due);

    double seconds = (double)storage->collection->settings->interval_ns / NS_PER_S;
    storage->poll_credit = MIN(storage->poll_credit, 0) + DISKS_PER_SECOND * seconds;
    for (unsigned i = 0; i < due->len && storage->poll_credit > 0; i++) {
        Vm *vm = due->pdata[i];
        domain_disks_ask(&vm->disks, storage->collection->tenants, vm->tenant);
        // One that never answers must not keep the others from their turns.
        vm->disks.read_ns = now_ns;
        storage->poll_credit -= vm->tenant->domain->disks->len;
    }
    return G_SOURCE_REMOVE;
}

static void schedule_poll(Storage *storage)
{
    int64_t interval_ms = storage->collection->settings->interval_ns / NS_PER_MS;
    if (!storage->poll_timer && g_hash_table_size(storage->vms) > 0)
        storage->poll_timer =
            g_timeout_add(MAX(interval_ms - POLL_LEAD_MS, interval_ms / 2), poll_due, storage);
}

static void add_gap(const Storage *storage, const Vm *vm, const char *reason, const Tick *tick)
{
    Writer *writer = storage->collection->writer;
    if (reason)
        writer_add(writer, &(StorageGapRow){ vm->tenant->id, writer_name(writer, reason),
                                             tick->end_ns - tick->start_ns });
}

static void record_domain(const Storage *storage, Vm *vm, const Tick *tick)
{
    domain_disks_record(&vm->disks, vm->tenant, storage->collection->writer);
    add_gap(storage, vm, vm->tenant->domain->vhost_storage, tick);
    if (!has_domain_disks(vm))
        return;
    int64_t asked_ns = vm->disks.asked_ns;
    if (asked_ns && (tick->is_last || clock_now_ns(CLOCK_MONOTONIC) - asked_ns > SILENCE_NS))
        add_gap(storage, vm, "libvirt", tick);
    else if (domain_disks_are_overdue(&vm->disks, storage->collection->origin_ns + tick->start_ns))
        add_gap(storage, vm, "overdue", tick);
}

// Why some of its disks are not measured, or NULL.
static const char *find_gap(const Storage *storage, const Vm *vm)
{
    if (vm->other_back_end)
        return vm->other_back_end;
    if (!vm->has_file)
        return is_libvirts(vm) ? "libvirt" : "unseen";
    if (!storage->requests)
        return "bpf";
    if (!vmm_requests_are_all_timed(storage->requests))
        return "kernel";
    // We know how QEMU makes its requests. Another VMM may use calls that we do not time.
    return vm->is_seen || vm->tenant->hardware.is_described ? NULL : "unseen";
}

static void on_seen(TenantId tenant, void *data)
{
    const Storage *storage = data;
    Vm *vm = g_hash_table_lookup(storage->vms, &tenant);
    if (vm)
        vm->is_seen = true;
}

static void *storage_open(Collection *collection, GError **error G_GNUC_UNUSED)
{
    Storage *storage = g_new(Storage, 1);
    *storage = (Storage){
        .collection = collection,
        .vms = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_vm),
    };
    writer_set_meta(collection->writer, field_figure("knows_storage", 1));
    tenant_map_watch(collection->tenants, on_tenant, storage);
    int64_t patient_until_ns = clock_now_ns(CLOCK_MONOTONIC) + FIRST_PATIENCE_MS * NS_PER_MS;
    poll_all(storage, FIRST_PATIENCE_MS);
    // Unless libvirt is still at work, it will not describe the VMs that it has left out.
    look_at_vmms(storage, clock_now_ns(CLOCK_MONOTONIC) < patient_until_ns ? INT64_MAX : 0);
    return storage;
}

static void storage_start(void *state)
{
    Storage *storage = state;
    if (storage->requests)
        vmm_requests_discard(storage->requests);
    FOR_EACH_VALUE(Vm, vm, storage->vms)
        if (vm->tenant->domain)
            domain_disks_record(&vm->disks, vm->tenant, storage->collection->writer);
    schedule_poll(storage);
}

static void drop_needless_hooks(Storage *storage, const Tick *tick)
{
    FOR_EACH_VALUE(Vm, vm, storage->vms)
        if (vm->has_file)
            storage->hooks_needed_ns = tick->end_ns;
    if (storage->requests && tick->end_ns - storage->hooks_needed_ns > HOOKS_KEPT_NS) {
        g_clear_pointer(&storage->requests, vmm_requests_free);
        storage->has_tried_bpf = false;
    }
}

static void storage_flush(void *state, const Tick *tick)
{
    Storage *storage = state;
    if (storage->requests)
        vmm_requests_record(storage->requests, tick->end_ns - tick->start_ns, on_seen, storage);
    if (tick->is_last)
        poll_all(storage, LAST_PATIENCE_MS);
    FOR_EACH_VALUE(Vm, vm, storage->vms) {
        if (vm->tenant->domain)
            record_domain(storage, vm, tick);
        else
            add_gap(storage, vm, find_gap(storage, vm), tick);
    }
    if (!tick->is_last) {
        look_at_vmms(storage, clock_now_ns(CLOCK_MONOTONIC) - SILENCE_NS);
        drop_needless_hooks(storage, tick);
        schedule_poll(storage);
    }
}

static void storage_stop(void *state)
{
    Storage *storage = state;
    g_clear_handle_id(&storage->poll_timer, g_source_remove);
    g_clear_pointer(&storage->requests, vmm_requests_free);
}

static void storage_free(void *state)
{
    Storage *storage = state;
    storage_stop(storage);
    tenant_map_unwatch(storage->collection->tenants, on_tenant, storage);
    g_hash_table_unref(storage->vms);
    g_free(storage);
}

const Source storage_source = {
    .name = "storage",
    .needs = PART_TENANTS,
    .uses = PART_LEDGER, // where that is off, so is BPF
    .open = storage_open,
    .start = storage_start,
    .flush = storage_flush,
    .stop = storage_stop,
    .free = storage_free,
};
