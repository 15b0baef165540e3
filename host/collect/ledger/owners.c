#include "host/collect/ledger/owners.h"

typedef struct {
    Owner owner;
    uint64_t version; // of the map's VMs, when the owner was found
    bool is_sighted;  // the map has been told that it runs a vCPU
} Known;

typedef struct {
    TenantId vm;
    ThreadRole role;
} Worker;

struct Owners {
    TenantMap *tenants;
    GArray *known;       // by slot
    GHashTable *workers; // by TID
    uint64_t version;
};

static gboolean works_for(G_GNUC_UNUSED void *tid, void *worker, void *vm)
{
    return ((const Worker *)worker)->vm == ((const Tenant *)vm)->id;
}

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    Owners *owners = data;
    if (tenant->kind != TENANT_VM || event == TENANT_FORGOTTEN)
        return;
    // The threads of a VM that has gone stay its own, but its workers' TIDs may be used again.
    g_hash_table_foreach_remove(owners->workers, works_for, (void *)tenant);
    if (event == TENANT_GONE)
        return;
    owners->version++;
    for (unsigned i = 0; tenant->workers && i < tenant->workers->len; i++) {
        const VmWorker *worker = &g_array_index(tenant->workers, VmWorker, i);
        g_hash_table_insert(owners->workers, GINT_TO_POINTER(worker->host_tid),
                            g_memdup2(&(Worker){ tenant->id, worker->role }, sizeof(Worker)));
    }
}

Owners *owners_new(TenantMap *tenants)
{
    Owners *owners = g_new(Owners, 1);
    *owners = (Owners){
        .tenants = tenants,
        .known = g_array_new(false, true, sizeof(Known)),
        .workers = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .version = 1,
    };
    tenant_map_watch(tenants, on_tenant, owners);
    return owners;
}

void owners_free(Owners *owners)
{
    tenant_map_unwatch(owners->tenants, on_tenant, owners);
    g_array_unref(owners->known);
    g_hash_table_unref(owners->workers);
    g_free(owners);
}

static Owner sight_vcpu(Owners *owners, const Identity *identity)
{
    VcpuSighting sighting = {
        .host_pid = (pid_t)identity->pid,
        .host_tid = (pid_t)identity->tid,
        .start_ns = identity->process_start_ns,
        .kvm_id = identity->kvm_id,
        .cgroup_id = identity->cgroup_id,
    };
    ThreadOwner found = tenant_map_add_vcpu(owners->tenants, &sighting);
    return (Owner){ found.tenant->id, TENANT_VM, ROLE_VCPU, found.vcpu->id };
}

typedef struct {
    char text[sizeof((Identity){ 0 }.name) + 1];
} ThreadName;

static ThreadName name_of(const Identity *identity)
{
    ThreadName name = { 0 };
    memcpy(name.text, identity->name, sizeof(identity->name));
    return name;
}

static ThreadRole role_by_name(const Identity *identity)
{
    return thread_role_from_name(name_of(identity).text);
}

static Owner look_up(Owners *owners, const Identity *identity)
{
    const Worker *worker = g_hash_table_lookup(owners->workers, GUINT_TO_POINTER(identity->tid));
    if (worker)
        return (Owner){ worker->vm, TENANT_VM, worker->role };

    tenant_map_notice_thread(owners->tenants, (pid_t)identity->pid, name_of(identity).text);
    const Tenant *tenant =
        tenant_map_find_vm(owners->tenants, (pid_t)identity->pid, identity->process_start_ns);
    const Vcpu *vcpu = tenant ? tenant_find_vcpu(tenant, (pid_t)identity->tid) : NULL;
    if (vcpu)
        return (Owner){ tenant->id, TENANT_VM, ROLE_VCPU, vcpu->id, tenant->hardware.is_emulated };
    if (!tenant)
        tenant = tenant_map_find_own(owners->tenants, (pid_t)identity->pid,
                                     (pid_t)identity->parent_pid, identity->process_start_ns);
    if (!tenant)
        tenant = tenant_map_find_cgroup(owners->tenants, identity->cgroup_id);
    bool is_vm = tenant->kind == TENANT_VM;
    return (Owner){ tenant->id, tenant->kind, is_vm ? role_by_name(identity) : ROLE_TASK };
}

Owner owners_find(Owners *owners, Slot slot, const Identity *identity)
{
    if (slot >= owners->known->len)
        g_array_set_size(owners->known, slot + 1);
    Known *known = &g_array_index(owners->known, Known, slot);
    if (known->is_sighted)
        return known->owner;

    if (identity->is_vcpu) {
        known->owner = sight_vcpu(owners, identity);
        known->is_sighted = true;
    } else if (known->version != owners->version) {
        Owner owner = look_up(owners, identity);
        // The map forgets a tenant that has gone, and may do so before its last thread has.
        if (owner.tenant != HOST_TENANT || !known->version)
            known->owner = owner;
        known->version = owners->version;
    } else if (known->owner.role == ROLE_EMULATOR) {
        known->owner.role = role_by_name(identity); // threads are named after they start
    }
    return known->owner;
}

void owners_forget(Owners *owners, Slot slot)
{
    if (slot < owners->known->len)
        g_array_index(owners->known, Known, slot) = (Known){ 0 };
}
