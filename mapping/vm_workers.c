#include "mapping/vm_workers.h"

#include "mapping/kernel_file.h"
#include "mapping/process.h"

enum {
    KTHREADD_PID = 2
};

// Every kernel thread is a child of kthreadd, though not every kernel lists a thread's children.
static GArray *list_candidates(const char *proc)
{
    g_autoptr(GArray) children =
        kernel_file_ids("%s/%d/task/%d/children", proc, KTHREADD_PID, KTHREADD_PID);
    return children->len > 0 ? g_steal_pointer(&children) : kernel_directory_ids("%s", proc);
}

// vhost-N bears the host's id of the thread that set it up.
static const Tenant *find_vhost_owner(const GPtrArray *vms, const char *proc, pid_t owner_tid)
{
    ThreadIds owner;
    if (!thread_read_ids(proc, owner_tid, &owner))
        return NULL;
    for (unsigned i = 0; i < vms->len; i++) {
        const Tenant *vm = vms->pdata[i];
        if (vm->host_pid == owner.host_pid)
            return vm;
    }
    return NULL;
}

// kvm-pit/N bears the PID that its VMM has in its own namespace, which VMs in pods may share.
// Only a VM that is older than the thread can have made it; if several are, nothing decides.
static const Tenant *find_pit_owner(const GPtrArray *vms, pid_t inner_pid, uint64_t start_ns)
{
    const Tenant *owner = NULL;
    for (unsigned i = 0; i < vms->len; i++) {
        const Tenant *vm = vms->pdata[i];
        if (vm->inner_pid != inner_pid || vm->start_ns > start_ns)
            continue;
        if (owner)
            return NULL;
        owner = vm;
    }
    return owner;
}

static const Tenant *find_owner(const GPtrArray *vms, const char *proc, VmWorker *worker)
{
    // The name alone is cheaper to read than the rest, and rules out nearly all.
    char name[MAX_THREAD_NAME_BYTES];
    if (!kernel_file_peek(name, sizeof name, "%s/%d/comm", proc, worker->host_tid))
        return NULL;
    pid_t vhost_owner = kernel_name_number(name, "vhost-", NULL);
    pid_t pit_owner = kernel_name_number(name, "kvm-pit/", NULL);
    ThreadStat stat;
    if ((vhost_owner <= 0 && pit_owner <= 0) || !thread_read_stat(proc, worker->host_tid, &stat) ||
        !stat.is_kernel_thread)
        return NULL;
    worker->role = vhost_owner > 0 ? ROLE_VHOST : ROLE_EMULATOR;
    return vhost_owner > 0 ? find_vhost_owner(vms, proc, vhost_owner)
                           : find_pit_owner(vms, pit_owner, stat.start_ns);
}

static GPtrArray *list_vms(const Registry *registry)
{
    g_autoptr(GPtrArray) tenants = registry_list(registry);
    GPtrArray *vms = g_ptr_array_new();
    for (unsigned i = 0; i < tenants->len; i++) {
        if (((const Tenant *)tenants->pdata[i])->host_pid)
            g_ptr_array_add(vms, tenants->pdata[i]);
    }
    return vms;
}

typedef struct {
    const Tenant *owner;
    VmWorker worker;
} Finding;

static void set_workers(Registry *registry, Tenant *vm, const GArray *findings)
{
    g_autoptr(GArray) workers = g_array_new(false, false, sizeof(VmWorker));
    for (unsigned i = 0; i < findings->len; i++) {
        if (g_array_index(findings, Finding, i).owner == vm)
            g_array_append_val(workers, g_array_index(findings, Finding, i).worker);
    }
    if (workers->len == vm->workers->len &&
        (workers->len == 0 ||
         memcmp(workers->data, vm->workers->data, workers->len * sizeof(VmWorker)) == 0))
        return;
    g_array_unref(vm->workers);
    vm->workers = g_steal_pointer(&workers);
    registry_changed(registry, vm);
}

void vm_workers_update(Registry *registry, const char *proc)
{
    g_autoptr(GPtrArray) vms = list_vms(registry);
    if (vms->len == 0)
        return;
    g_autoptr(GArray) candidates = list_candidates(proc);
    g_autoptr(GArray) findings = g_array_new(false, false, sizeof(Finding));
    for (unsigned i = 0; i < candidates->len; i++) {
        Finding finding = { .worker.host_tid = g_array_index(candidates, pid_t, i) };
        finding.owner = find_owner(vms, proc, &finding.worker);
        if (finding.owner)
            g_array_append_val(findings, finding);
    }
    for (unsigned i = 0; i < vms->len; i++)
        set_workers(registry, vms->pdata[i], findings);
}
