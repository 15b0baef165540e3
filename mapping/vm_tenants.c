#include "mapping/vm_tenants.h"

#include "mapping/kernel_file.h"
#include "mapping/kvm.h"
#include "mapping/process.h"
#include "mapping/tcg.h"
#include "mapping/uevents.h"
#include "mapping/vm_process.h"

enum {
    // A new VM is looked at in each of its first refreshes, while its threads start. One that still
    // has no vCPU after that, as when it clears its memory, is looked at this seldom.
    EARLY_REFRESHES = 5,
    // Any process can look like a QEMU without KVM. Beyond this many, they stay their tenants'.
    MAX_NOTICED = 512,
    NOTICED_CHECKS_PER_REFRESH = 16,
};

// A process that has made a VM, or seems to be a QEMU. It becomes a tenant once it has a vCPU.
typedef struct {
    VmProcess process;
    KvmHandle handle;
    Tenant *tenant;
    bool is_destroyed;
    bool is_noticed; // by the name of a thread; KVM has not announced it
    bool is_emulated;
    unsigned age; // in refreshes; since its end, if it ended before it became a tenant
} Vm;

struct VmTenants {
    Registry *registry;
    CgroupTenants *cgroups;
    const Hierarchy *hierarchy;
    char *proc;
    Kvm *kvm;
    Uevents *events;
    GHashTable *by_pid; // a GPtrArray of each Vm that had the PID, latest last
    GPtrArray *young;   // those that are new, or not yet tenants
    GQueue noticed;     // those whose end KVM will not announce, the next to be checked first
    VcpuId last_vcpu_id;
    bool has_missed_events;
};

static void vm_free(void *data)
{
    Vm *vm = data;
    vm_process_clear(&vm->process);
    g_free(vm);
}

static Vm *find_vm(const VmTenants *vms, pid_t host_pid, uint64_t start_ns, bool needs_tenant)
{
    const GPtrArray *holders = g_hash_table_lookup(vms->by_pid, GINT_TO_POINTER(host_pid));
    for (unsigned i = holders ? holders->len : 0; i > 0; i--) {
        Vm *vm = holders->pdata[i - 1];
        if ((vm->tenant || !needs_tenant) &&
            (start_ns == 0 || start_times_match(start_ns, vm->process.start_ns)))
            return vm;
    }
    return NULL;
}

static Vm *vm_of(const VmTenants *vms, const Tenant *tenant)
{
    const GPtrArray *holders = g_hash_table_lookup(vms->by_pid, GINT_TO_POINTER(tenant->host_pid));
    for (unsigned i = 0; holders && i < holders->len; i++) {
        Vm *vm = holders->pdata[i];
        if (vm->tenant == tenant)
            return vm;
    }
    return NULL;
}

static void end_vm(VmTenants *vms, Vm *vm)
{
    if (!vm->is_destroyed && !vm->tenant)
        vm->age = 0;
    vm->is_destroyed = true;
    g_queue_remove(&vms->noticed, vm);
    if (vm->tenant)
        registry_end(vms->registry, vm->tenant);
}

// Takes over the process.
static Vm *add_vm(VmTenants *vms, VmProcess *process)
{
    void *key = GINT_TO_POINTER(process->host_pid);
    GPtrArray *holders = g_hash_table_lookup(vms->by_pid, key);
    if (!holders) {
        holders = g_ptr_array_new_with_free_func(vm_free);
        g_hash_table_insert(vms->by_pid, key, holders);
    }
    Vm *vm = g_new0(Vm, 1);
    vm->process = *process;
    *process = (VmProcess){ 0 };
    g_ptr_array_add(holders, vm);
    g_ptr_array_add(vms->young, vm);
    return vm;
}

static void drop_vm(VmTenants *vms, Vm *vm)
{
    void *key = GINT_TO_POINTER(vm->process.host_pid);
    GPtrArray *holders = g_hash_table_lookup(vms->by_pid, key);
    g_ptr_array_remove(vms->young, vm);
    g_queue_remove(&vms->noticed, vm);
    g_ptr_array_remove(holders, vm);
    if (holders->len == 0)
        g_hash_table_remove(vms->by_pid, key);
}

// Gives what the command line leaves open, and the VM's place among the other tenants. Returns
// whether the cgroup is one that was made for a VM.
static bool describe_by_cgroup(VmTenants *vms, const char *path, Tenant *draft)
{
    CgroupOwners found;
    cgroup_path_classify(path, &found);
    const CgroupOwner *owner = &found.owners[0];
    if (owner->kind != TENANT_VM) {
        if (owner->kind == TENANT_CONTAINER)
            draft->parent = cgroup_tenants_find_path(vms->cgroups, path)->id;
        draft->cgroup = g_strdup(path);
        return false;
    }
    draft->runtime = owner->runtime;
    draft->cgroup = g_strndup(path, owner->path_length);
    if (!draft->name)
        draft->name = cgroup_owner_short_name(owner);
    if (!draft->runtime_id)
        draft->runtime_id = g_strdup(owner->id);
    return true;
}

// It takes no right to run QEMU without KVM. So unless root started it on the host, its name says
// whose it is, and nothing on its command line can lead a command to another's VM.
static void qualify_emulated(const VmTenants *vms, const VmProcess *process, Tenant *draft)
{
    const Tenant *parent = registry_get(vms->registry, draft->parent);
    bool is_roots = !parent && process->host_uid == 0;
    if (!is_roots || !process->arguments.hardware.is_described)
        draft->runtime = "qemu";
    if (is_roots)
        return;
    g_autofree char *name = draft->name;
    draft->name = parent ? g_strdup_printf("%s/%s", parent->name, name)
                         : g_strdup_printf("user-%u/%s", process->host_uid, name);
    g_clear_pointer(&draft->runtime_id, g_free);
}

// The VM's cgroup was seen before its process, and is a tenant already.
static void complete_tenant(Tenant *tenant, Tenant *draft)
{
    g_free(tenant->name);
    g_free(tenant->runtime_id);
    g_free(tenant->cgroup);
    g_array_unref(tenant->vcpus);
    draft->id = tenant->id;
    draft->workers = tenant->workers;
    draft->domain = tenant->domain;
    draft->is_gone = tenant->is_gone;
    *tenant = *draft;
}

// Takes over VCPUS.
static void make_tenant(VmTenants *vms, Vm *vm, GArray *vcpus)
{
    const VmProcess *process = &vm->process;
    Tenant draft = {
        .kind = TENANT_VM,
        .name = g_strdup(process->arguments.name),
        .runtime = process->arguments.runtime,
        .runtime_id = g_strdup(process->arguments.id),
        .host_pid = process->host_pid,
        .inner_pid = process->inner_pid,
        .start_ns = process->start_ns,
        .vcpus = vcpus,
        .hardware = process->arguments.hardware,
        .halts_in_kvm = process->arguments.halts_in_kvm && !vm->is_emulated,
        .is_incoming = process->arguments.is_incoming,
    };
    draft.hardware.is_emulated = vm->is_emulated;
    bool has_own_cgroup = process->cgroup && describe_by_cgroup(vms, process->cgroup, &draft);
    if (!draft.name)
        draft.name = g_strdup_printf("vm-%d", process->host_pid);
    if (vm->is_emulated && !has_own_cgroup)
        qualify_emulated(vms, process, &draft);

    Tenant *holder = has_own_cgroup ? cgroup_tenants_peek(vms->cgroups, draft.cgroup) : NULL;
    if (holder && !holder->host_pid && (!holder->is_gone || vm->is_destroyed)) {
        complete_tenant(holder, &draft);
        vm->tenant = holder;
        registry_changed(vms->registry, holder);
    } else {
        vm->tenant = registry_add(vms->registry, &draft);
        if (has_own_cgroup && (!holder || holder->is_gone))
            cgroup_tenants_assign(vms->cgroups, vm->tenant->cgroup, vm->tenant);
    }
    if (vm->is_destroyed)
        registry_end(vms->registry, vm->tenant);
}

static bool merge_vcpu(VmTenants *vms, GArray *vcpus, Vcpu seen)
{
    Vcpu *known = vcpus_find(vcpus, seen.kvm_id);
    if (known && (!seen.host_tid || known->host_tid == seen.host_tid))
        return false;
    if (known) {
        known->host_tid = seen.host_tid;
    } else {
        seen.id = ++vms->last_vcpu_id;
        g_array_append_val(vcpus, seen);
        vcpus_number(vcpus);
    }
    return true;
}

static void note_vcpus(VmTenants *vms, Vm *vm, const GArray *seen)
{
    if (seen->len == 0)
        return;
    GArray *vcpus = vm->tenant ? vm->tenant->vcpus : g_array_new(false, false, sizeof(Vcpu));
    bool has_changed = false;
    for (unsigned i = 0; i < seen->len; i++)
        has_changed |= merge_vcpu(vms, vcpus, g_array_index(seen, Vcpu, i));
    if (!vm->tenant)
        make_tenant(vms, vm, vcpus);
    else if (has_changed)
        registry_changed(vms->registry, vm->tenant);
}

// A launcher may have moved the process to its cgroup since it was first read.
static void read_again(const VmTenants *vms, Vm *vm)
{
    g_auto(VmProcess) now = { 0 };
    if (vm_process_read(vms->proc, vms->hierarchy, vm->process.host_pid, &now) &&
        start_times_match(now.start_ns, vm->process.start_ns)) {
        VmProcess before = vm->process;
        vm->process = now;
        now = before;
    }
}

static GArray *read_vcpus(const VmTenants *vms, Vm *vm)
{
    if (vm->is_emulated)
        return tcg_read_vcpus(vms->proc, &vm->process, vm->tenant->vcpus->len);
    GArray *vcpus = kvm_read_vcpus(vms->kvm, &vm->handle, vm->process.host_pid);
    if (vcpus->len > 0 || vm->tenant || !vm->is_noticed)
        return vcpus;
    g_array_unref(vcpus);
    vcpus = tcg_read_vcpus(vms->proc, &vm->process, 0);
    vm->is_emulated = vcpus->len > 0;
    return vcpus;
}

static void check_vm(VmTenants *vms, Vm *vm)
{
    if (!vm_process_is_alive(vms->proc, vm->process.host_pid, vm->process.start_ns))
        end_vm(vms, vm);
    if (vm->is_destroyed)
        return;
    g_autoptr(GArray) vcpus = read_vcpus(vms, vm);
    if (!vm->tenant)
        read_again(vms, vm);
    note_vcpus(vms, vm, vcpus);
}

// The Vm of the process that has this thread now, or NULL if the thread has gone.
static Vm *find_or_add(VmTenants *vms, const KvmHandle *handle, pid_t host_tid)
{
    g_auto(VmProcess) process = { 0 };
    if (!vm_process_read(vms->proc, vms->hierarchy, host_tid, &process))
        return NULL;
    Vm *vm = find_vm(vms, process.host_pid, 0, false);
    if (vm && !start_times_match(vm->process.start_ns, process.start_ns))
        end_vm(vms, vm);
    if (!vm || vm->is_destroyed)
        vm = add_vm(vms, &process);
    vm->handle = *handle;
    vm->is_noticed = vm->is_emulated;
    if (!vm->is_noticed)
        g_queue_remove(&vms->noticed, vm);
    return vm;
}

static void on_vm_found(const KvmHandle *handle, pid_t host_tid, const GArray *vcpus, void *data)
{
    VmTenants *vms = data;
    Vm *vm = find_or_add(vms, handle, host_tid);
    if (!vm)
        return;
    note_vcpus(vms, vm, vcpus);
    if (vm->tenant && vcpus_count_threadless(vcpus) == 0)
        g_ptr_array_remove(vms->young, vm);
}

// KVM sends the event before it removes the VM's folder, and a process may make a short-lived VM
// beside its real one; so only its descriptors can tell whether it is a VM still.
static void on_vm_destroyed(VmTenants *vms, const KvmHandle *handle)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, vms->by_pid);
    for (GPtrArray *holders; g_hash_table_iter_next(&iterator, NULL, (void **)&holders);) {
        Vm *vm = holders->pdata[holders->len - 1];
        if (vm->is_destroyed || (vm->handle.creator_tid != handle->creator_tid &&
                                 vm->process.host_pid != handle->creator_tid))
            continue;
        g_autoptr(GArray) left = kvm_read_vcpus(vms->kvm, &(KvmHandle){ 0 }, vm->process.host_pid);
        if (left->len == 0 && vm->tenant && !vm->is_emulated)
            end_vm(vms, vm);
    }
}

static void on_uevent(const char *message, size_t size, void *data)
{
    VmTenants *vms = data;
    KvmHandle handle = { 0 };
    const char *event = message ? kvm_read_uevent(message, size, &handle) : NULL;
    vms->has_missed_events |= !message;
    if (g_strcmp0(event, "create") == 0)
        find_or_add(vms, &handle, handle.creator_tid);
    else if (g_strcmp0(event, "destroy") == 0)
        on_vm_destroyed(vms, &handle);
}

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    Vm *vm = event == TENANT_FORGOTTEN ? vm_of(data, tenant) : NULL;
    if (vm)
        drop_vm(data, vm);
}

VmTenants *vm_tenants_new(Registry *registry, CgroupTenants *cgroups, const Hierarchy *hierarchy,
                          const char *root)
{
    VmTenants *vms = g_new0(VmTenants, 1);
    vms->registry = registry;
    vms->cgroups = cgroups;
    vms->hierarchy = hierarchy;
    vms->proc = g_strconcat(root, "/proc", NULL);
    vms->kvm = kvm_new(root);
    vms->by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    vms->young = g_ptr_array_new();
    registry_watch(registry, on_tenant, vms);
    if (!*root)
        vms->events = uevents_new(on_uevent, vms);
    kvm_find_vms(vms->kvm, on_vm_found, vms);
    return vms;
}

void vm_tenants_free(VmTenants *vms)
{
    registry_unwatch(vms->registry, on_tenant, vms);
    g_clear_pointer(&vms->events, uevents_free);
    g_ptr_array_unref(vms->young);
    g_queue_clear(&vms->noticed);
    g_hash_table_unref(vms->by_pid);
    kvm_free(vms->kvm);
    g_free(vms->proc);
    g_free(vms);
}

Tenant *vm_tenants_find(const VmTenants *vms, pid_t host_pid, uint64_t start_ns)
{
    const Vm *vm = find_vm(vms, host_pid, start_ns, true);
    return vm ? vm->tenant : NULL;
}

// Until check_vm() reads more, or if it cannot, the VM is known by what the kernel saw of it.
static Vm *add_sighted_vm(VmTenants *vms, const VcpuSighting *sighting)
{
    Vm *predecessor = find_vm(vms, sighting->host_pid, 0, false);
    if (predecessor)
        check_vm(vms, predecessor);
    VmProcess process = {
        .host_pid = sighting->host_pid,
        .start_ns = sighting->start_ns,
        .cgroup = g_strdup(cgroup_tenants_path_of(vms->cgroups, sighting->cgroup_id)),
        .arguments.runtime = "kvm",
    };
    return add_vm(vms, &process);
}

static const Vcpu *find_sighted_vcpu(const Vm *vm, const VcpuSighting *sighting)
{
    if (!vm->tenant)
        return NULL;
    if (sighting->kvm_id < 0)
        return tenant_find_vcpu(vm->tenant, sighting->host_tid);
    return vcpus_find(vm->tenant->vcpus, sighting->kvm_id);
}

// Where nothing says which vCPU a thread runs, it gets the first that has none, or a new one.
static int guess_kvm_id(const Vm *vm)
{
    int next = 0;
    for (unsigned i = 0; vm->tenant && i < vm->tenant->vcpus->len; i++) {
        const Vcpu *vcpu = &g_array_index(vm->tenant->vcpus, Vcpu, i);
        if (!vcpu->host_tid)
            return vcpu->kvm_id;
        next = vcpu->kvm_id + 1;
    }
    return next;
}

ThreadOwner vm_tenants_add_vcpu(VmTenants *vms, const VcpuSighting *sighting)
{
    Vm *vm = find_vm(vms, sighting->host_pid, sighting->start_ns, false);
    if (!vm)
        vm = add_sighted_vm(vms, sighting);
    if (!find_sighted_vcpu(vm, sighting))
        check_vm(vms, vm);

    Vcpu seen = { .kvm_id = sighting->kvm_id, .host_tid = sighting->host_tid };
    if (seen.kvm_id < 0) {
        const Vcpu *known = find_sighted_vcpu(vm, sighting);
        seen.kvm_id = known ? known->kvm_id : guess_kvm_id(vm);
    }
    g_autoptr(GArray) one = g_array_new(false, false, sizeof(Vcpu));
    note_vcpus(vms, vm, g_array_append_val(one, seen));
    return (ThreadOwner){ vm->tenant, ROLE_VCPU, vcpus_find(vm->tenant->vcpus, seen.kvm_id) };
}

void vm_tenants_notice(VmTenants *vms, pid_t host_pid, const char *thread_name)
{
    if (!tcg_may_own_thread(thread_name))
        return;
    Vm *vm = find_vm(vms, host_pid, 0, false);
    if (vm && !vm->is_destroyed)
        return;
    g_auto(VmProcess) process = { 0 };
    if (vms->noticed.length >= MAX_NOTICED ||
        !vm_process_read(vms->proc, vms->hierarchy, host_pid, &process) ||
        (vm && start_times_match(vm->process.start_ns, process.start_ns)))
        return;
    vm = add_vm(vms, &process);
    vm->is_noticed = true;
    g_queue_push_tail(&vms->noticed, vm);
    check_vm(vms, vm);
}

void vm_tenants_notice_all(VmTenants *vms)
{
    g_autoptr(GArray) pids = kernel_directory_ids("%s", vms->proc);
    for (unsigned i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        char name[MAX_THREAD_NAME_BYTES];
        if (kernel_file_peek(name, sizeof name, "%s/%d/comm", vms->proc, pid))
            vm_tenants_notice(vms, pid, g_strchomp(name));
    }
}

static void check_some_noticed(VmTenants *vms)
{
    for (unsigned left = MIN(vms->noticed.length, NOTICED_CHECKS_PER_REFRESH); left > 0; left--) {
        Vm *vm = g_queue_pop_head(&vms->noticed);
        if (vm_process_is_alive(vms->proc, vm->process.host_pid, vm->process.start_ns))
            g_queue_push_tail(&vms->noticed, vm);
        else
            end_vm(vms, vm);
    }
}

void vm_tenants_check(VmTenants *vms, Tenant *tenant)
{
    Vm *vm = vm_of(vms, tenant);
    if (vm)
        check_vm(vms, vm);
}

// What only has the name of a QEMU is looked at ever more seldom.
static bool is_check_due(const Vm *vm)
{
    if (vm->age <= EARLY_REFRESHES)
        return true;
    return vm->is_noticed ? (vm->age & (vm->age - 1)) == 0 : vm->age % EARLY_REFRESHES == 0;
}

void vm_tenants_refresh(VmTenants *vms)
{
    if (vms->has_missed_events)
        kvm_find_vms(vms->kvm, on_vm_found, vms);
    vms->has_missed_events = false;
    check_some_noticed(vms);

    for (unsigned i = vms->young->len; i > 0; i--) {
        Vm *vm = vms->young->pdata[i - 1];
        vm->age++;
        if (is_check_due(vm))
            check_vm(vms, vm);
        if (vm->age >= EARLY_REFRESHES && vm->tenant)
            g_ptr_array_remove_index(vms->young, i - 1);
        else if (vm->age >= EARLY_REFRESHES && vm->is_destroyed)
            drop_vm(vms, vm);
    }
}
