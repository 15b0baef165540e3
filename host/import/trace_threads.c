#include "host/import/trace_threads.h"

#include "mapping/cgroup_path.h"
#include "mapping/kernel_file.h"

#include <inttypes.h>

enum {
    RECENT_THREADS = 1024,
};

typedef struct {
    RowId row;
    RowId tenant;
    bool has_known_siblings;
    int32_t kvm_id;
    int32_t index;
} VcpuFacts;

struct TraceThreads {
    Writer *writer;
    GuestNames *guests;
    GHashTable *threads;                 // by TID
    KnownThread *recent[RECENT_THREADS]; // the last one seen, for each remainder of a TID
    GHashTable *vms;                     // tenants by PID, or by TID where that is unknown
    GHashTable *groups;  // tenants by their topmost cgroup, or by the name of their PID namespace
    GHashTable *cgroups; // paths by id
    GHashTable *keys;
    GHashTable *living; // the tenants that have had a thread, and are not gone
    GHashTable *vcpus;  // of VcpuFacts, by row
    uint64_t age;       // grows whenever any thread's owner may have changed
    bool knows_pids;
    unsigned lone_vcpus;
};

static const Owner host = { HOST_TENANT, TENANT_HOST, ROLE_TASK };

static void put_name(TraceThreads *table, RowId tenant, const char *name)
{
    bool is_taken = g_hash_table_contains(table->keys, name);
    char *key = is_taken ? g_strdup_printf("%s#%" PRId64, name, tenant) : g_strdup(name);
    writer_put(table->writer, "tenant", field_id("id", tenant), field_text("name", name),
               field_text("key", key));
    g_hash_table_add(table->keys, key);
}

static void put_tenant(TraceThreads *table, RowId tenant, TenantKind kind, const char *name)
{
    put_name(table, tenant, name);
    writer_put(table->writer, "tenant", field_id("id", tenant),
               field_text("kind", tenant_kind_name(kind)));
}

static RowId add_tenant(TraceThreads *table, TenantKind kind, const char *name)
{
    RowId tenant = writer_new_id(table->writer);
    if (tenant == HOST_TENANT)
        tenant = writer_new_id(table->writer);
    put_tenant(table, tenant, kind, name);
    return tenant;
}

TraceThreads *trace_threads_new(Writer *writer, GuestNames *guests)
{
    TraceThreads *table = g_new(TraceThreads, 1);
    *table = (TraceThreads){
        .writer = writer,
        .guests = guests,
        .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .vms = g_hash_table_new(NULL, NULL),
        .groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .cgroups = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .vcpus = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .living = g_hash_table_new(NULL, NULL),
        .age = 1,
    };
    put_tenant(table, HOST_TENANT, TENANT_HOST, "host");
    return table;
}

void trace_threads_free(TraceThreads *table)
{
    g_hash_table_unref(table->threads);
    g_hash_table_unref(table->vms);
    g_hash_table_unref(table->groups);
    g_hash_table_unref(table->cgroups);
    g_hash_table_unref(table->keys);
    g_hash_table_unref(table->living);
    g_hash_table_unref(table->vcpus);
    g_free(table);
}

static RowId find_vm(const TraceThreads *table, int32_t pid)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(table->vms, GINT_TO_POINTER(pid)));
}

static RowId get_vm(TraceThreads *table, const TraceThread *thread)
{
    bool has_pid = thread->pid > 0;
    int32_t number = has_pid ? thread->pid : thread->tid;
    RowId vm = find_vm(table, number);
    if (vm)
        return vm;
    g_autofree char *name = g_strdup_printf("vm-%d", number);
    vm = add_tenant(table, TENANT_VM, name);
    writer_put(table->writer, "tenant", field_id("id", vm),
               field_figure("host_pid", has_pid ? number : UNKNOWN));
    guest_names_identify(table->guests, vm, &(GuestIdentity){ .name = name, .host_pid = number });
    g_hash_table_insert(table->vms, GINT_TO_POINTER(number), GSIZE_TO_POINTER(vm));
    table->lone_vcpus += !has_pid;
    table->age++;
    return vm;
}

// Makes the VM at once, so that its other threads are its own from the start.
static void note_change(TraceThreads *table, KnownThread *thread)
{
    thread->owner_age = 0;
    if (thread->is_vcpu && thread->id.pid > 0)
        get_vm(table, &thread->id);
}

KnownThread *trace_threads_find(const TraceThreads *table, int32_t tid)
{
    return g_hash_table_lookup(table->threads, GINT_TO_POINTER(tid));
}

KnownThread *trace_threads_see(TraceThreads *table, const TraceThread *seen)
{
    int32_t tid = MAX(seen->tid, 0);
    KnownThread **recent = &table->recent[tid % RECENT_THREADS];
    KnownThread *thread =
        *recent && (*recent)->id.tid == tid ? *recent : trace_threads_find(table, tid);
    if (!thread) {
        thread = g_new(KnownThread, 1);
        *thread = (KnownThread){ .id = { tid, tid ? TRACE_UNKNOWN : 0, "" },
                                 .vcpu_id = TRACE_UNKNOWN,
                                 .vcpu_index = TRACE_UNKNOWN };
        g_hash_table_insert(table->threads, GINT_TO_POINTER(tid), thread);
    }
    *recent = thread;
    if (tid && seen->pid > 0 && seen->pid != thread->id.pid) {
        table->knows_pids = true;
        thread->id.pid = seen->pid;
        note_change(table, thread);
    }
    if (tid && seen->comm[0] && memcmp(seen->comm, thread->id.comm, TRACE_COMM_SIZE) != 0) {
        memcpy(thread->id.comm, seen->comm, TRACE_COMM_SIZE);
        thread->vcpu_index = vcpu_index_from_name(seen->comm);
        // A thread that a vCPU starts has its name at first.
        thread->is_vcpu = thread->runs_guest || thread->vcpu_index != TRACE_UNKNOWN;
        note_change(table, thread);
    }
    return thread;
}

void trace_threads_remove(TraceThreads *table, KnownThread *thread)
{
    int32_t tid = thread->id.tid;
    if (thread->owner.vcpu && thread->id.pid <= 0)
        g_hash_table_remove(table->vms, GINT_TO_POINTER(tid));
    table->recent[tid % RECENT_THREADS] = NULL;
    g_hash_table_remove(table->threads, GINT_TO_POINTER(tid));
}

static void learn_vcpu(TraceThreads *table, KnownThread *thread, int32_t vcpu_id)
{
    bool has_new_id = vcpu_id >= 0 && thread->vcpu_id == TRACE_UNKNOWN;
    if (!thread->id.tid || (thread->runs_guest && !has_new_id))
        return;
    thread->is_vcpu = thread->runs_guest = true;
    if (has_new_id)
        thread->vcpu_id = vcpu_id;
    note_change(table, thread);
}

// perf makes up a fork, with no time, for each thread that was there before it.
static KnownThread *learn_fork(TraceThreads *table, const TraceEvent *event)
{
    KnownThread *earlier = trace_threads_find(table, event->current.tid);
    if (earlier && earlier->exited_intervals)
        trace_threads_remove(table, earlier);
    if (event->time_ns && event->current.tid == event->current.pid)
        g_hash_table_remove(table->vms, GINT_TO_POINTER(event->current.pid));
    KnownThread *child = trace_threads_see(table, &event->current);
    const KnownThread *parent = trace_threads_find(table, event->sched.thread.tid);
    if (parent && parent != child && event->time_ns) {
        memcpy(child->id.comm, parent->id.comm, TRACE_COMM_SIZE);
        child->cgroup_id = parent->cgroup_id;
        child->pid_namespace = parent->pid_namespace;
    }
    return child;
}

KnownThread *trace_threads_learn(TraceThreads *table, const TraceEvent *event)
{
    if (event->kind == TRACE_FORK)
        return learn_fork(table, event);
    KnownThread *thread = trace_threads_see(table, &event->current);
    if (event->kind == TRACE_CGROUP) {
        g_hash_table_insert(table->cgroups, GSIZE_TO_POINTER(event->cgroup_id),
                            g_strdup(event->cgroup_path));
        table->age++;
    } else if (event->cgroup_id && event->cgroup_id != thread->cgroup_id) {
        thread->cgroup_id = event->cgroup_id;
        thread->owner_age = 0;
    }
    if (event->kind == TRACE_NAMESPACES) {
        thread->pid_namespace = event->pid_namespace;
        thread->owner_age = 0;
    } else if (event->kind == TRACE_EXIT) {
        thread->exited_intervals = 1;
    } else if (event->kind == TRACE_KVM_ENTRY) {
        learn_vcpu(table, thread, event->vcpu_id);
    } else if (event->kind == TRACE_KVM_EXIT) {
        learn_vcpu(table, thread, event->exit.vcpu_id);
    } else if (event->kind == TRACE_SAMPLE && event->sample.is_guest) {
        learn_vcpu(table, thread, TRACE_UNKNOWN);
    }
    return thread;
}

static RowId find_group(const TraceThreads *table, const char *key)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(table->groups, key));
}

// VM is the tenant that a VM's cgroup is to name. Without one such a cgroup stays nobody's.
static RowId get_group(TraceThreads *table, const char *path, const CgroupOwner *owner,
                       RowId parent, RowId vm, int32_t pid)
{
    g_autofree char *top = g_strndup(path, owner->path_length);
    RowId tenant = find_group(table, top);
    if (tenant || (owner->kind == TENANT_VM && !vm))
        return tenant;
    g_autofree char *name = cgroup_owner_short_name(owner);
    tenant = owner->kind == TENANT_VM ? vm : add_tenant(table, owner->kind, name);
    if (tenant == vm && *name) {
        put_name(table, vm, name);
        guest_names_identify(table->guests, vm, &(GuestIdentity){ .name = name, .host_pid = pid });
    }
    writer_put(table->writer, "tenant", field_id("id", tenant), field_id("parent", parent),
               field_text("runtime", owner->runtime), field_text("cgroup", top),
               field_text("runtime_id", *owner->id ? owner->id : NULL));
    g_hash_table_insert(table->groups, g_steal_pointer(&top), GSIZE_TO_POINTER(tenant));
    return tenant;
}

static Owner cgroup_owner(TraceThreads *table, const KnownThread *thread, RowId vm)
{
    const char *path = g_hash_table_lookup(table->cgroups, GSIZE_TO_POINTER(thread->cgroup_id));
    CgroupOwners owners = { .count = 0 };
    if (path)
        cgroup_path_classify(path, &owners);
    RowId own_vm = find_vm(table, thread->id.pid);
    Owner found = host;
    for (const CgroupOwner *owner = owners.owners; owner < owners.owners + owners.count; owner++) {
        if (owner->kind == TENANT_HOST || (vm && owner->kind == TENANT_SERVICE))
            continue;
        RowId parent = found.kind == TENANT_CONTAINER ? found.tenant : 0;
        RowId tenant = get_group(table, path, owner, parent, own_vm, thread->id.pid);
        if (tenant)
            found = (Owner){ tenant, owner->kind,
                             owner->kind == TENANT_VM ? ROLE_EMULATOR : ROLE_TASK };
    }
    return found;
}

static Owner namespace_owner(TraceThreads *table, uint64_t namespace)
{
    g_autofree char *name = g_strdup_printf("pidns-%" PRIu64, namespace);
    RowId tenant = find_group(table, name);
    if (!tenant) {
        tenant = add_tenant(table, TENANT_CONTAINER, name);
        g_hash_table_insert(table->groups, g_steal_pointer(&name), GSIZE_TO_POINTER(tenant));
    }
    return (Owner){ tenant, TENANT_CONTAINER, ROLE_TASK };
}

// Where the trace gives PIDs, a vCPU that has not shown its own yet waits for it.
static RowId vm_of(TraceThreads *table, const KnownThread *thread)
{
    if (thread->is_vcpu && (thread->id.pid > 0 || thread->runs_guest || !table->knows_pids))
        return get_vm(table, &thread->id);
    RowId vm = find_vm(table, thread->id.pid);
    int32_t tid = MAX(kernel_name_number(thread->id.comm, "vhost-", ""),
                      kernel_name_number(thread->id.comm, "kvm-pit/", ""));
    const KnownThread *served = trace_threads_find(table, tid);
    return vm ?: find_vm(table, served && served->id.pid > 0 ? served->id.pid : tid);
}

static RowId put_vcpu(TraceThreads *table, const KnownThread *thread, RowId vm)
{
    RowId row = thread->owner.vcpu ?: writer_new_id(table->writer);
    VcpuFacts vcpu = { row, vm, thread->id.pid > 0, thread->vcpu_id, thread->vcpu_index };
    g_hash_table_insert(table->vcpus, GSIZE_TO_POINTER(row), g_memdup2(&vcpu, sizeof vcpu));
    writer_put(table->writer, "vcpu", field_id("id", row), field_id("tenant", vm),
               field_figure("vcpu_id", thread->vcpu_id), field_figure("host_tid", thread->id.tid));
    return row;
}

static Owner find_owner(TraceThreads *table, const KnownThread *thread)
{
    if (!thread->id.tid)
        return host;
    RowId vm = vm_of(table, thread);
    Owner outer = cgroup_owner(table, thread, vm);
    if (vm && outer.kind == TENANT_CONTAINER && find_vm(table, thread->id.pid))
        writer_put(table->writer, "tenant", field_id("id", vm), field_id("parent", outer.tenant));
    if (vm && thread->is_vcpu)
        return (Owner){ vm, TENANT_VM, ROLE_VCPU, put_vcpu(table, thread, vm) };
    if (vm)
        return (Owner){ vm, TENANT_VM, thread_role_from_name(thread->id.comm) };
    if (!thread->cgroup_id && thread->pid_namespace && thread->pid_namespace != HOST_PID_NAMESPACE)
        return namespace_owner(table, thread->pid_namespace);
    return outer;
}

static void put_gone(TraceThreads *table, RowId tenant, Figure gone_ns)
{
    writer_put(table->writer, "tenant", field_id("id", tenant), field_figure("gone_ns", gone_ns));
}

const Owner *trace_threads_owner(TraceThreads *table, KnownThread *thread)
{
    if (thread->owner_age != table->age) {
        thread->owner = find_owner(table, thread);
        thread->owner_age = table->age;
        RowId tenant = thread->owner.tenant;
        if (tenant != HOST_TENANT && g_hash_table_add(table->living, GSIZE_TO_POINTER(tenant)))
            put_gone(table, tenant, UNKNOWN);
    }
    return &thread->owner;
}

void trace_threads_review(TraceThreads *table, void (*func)(KnownThread *thread, void *data),
                          void *data)
{
    GHashTableIter threads;
    void *value;
    g_hash_table_iter_init(&threads, table->threads);
    while (g_hash_table_iter_next(&threads, NULL, &value)) {
        KnownThread *thread = value;
        func(thread, data);
        if (thread->exited_intervals && thread->exited_intervals++ > 1) {
            table->recent[thread->id.tid % RECENT_THREADS] = NULL;
            g_hash_table_iter_remove(&threads);
        }
    }
}

void trace_threads_end_tenants(TraceThreads *table, int64_t end_ns)
{
    g_autoptr(GHashTable) ended = g_steal_pointer(&table->living);
    table->living = g_hash_table_new(NULL, NULL);
    GHashTableIter each;
    void *tenant, *value;
    g_hash_table_iter_init(&each, table->threads);
    while (g_hash_table_size(ended) && g_hash_table_iter_next(&each, NULL, &value)) {
        const KnownThread *thread = value;
        tenant = GSIZE_TO_POINTER(thread->owner.tenant);
        if (g_hash_table_remove(ended, tenant))
            g_hash_table_add(table->living, tenant);
    }
    g_hash_table_iter_init(&each, ended);
    while (g_hash_table_iter_next(&each, &tenant, NULL))
        put_gone(table, GPOINTER_TO_SIZE(tenant), end_ns);
}

static int compare_vcpus(const void *a, const void *b)
{
    const VcpuFacts *x = a, *y = b;
    if (x->tenant != y->tenant)
        return x->tenant < y->tenant ? -1 : 1;
    return (x->kvm_id > y->kvm_id) - (x->kvm_id < y->kvm_id);
}

// A name gives the index outright. Else it is the rank of KVM's id among the VM's vCPUs.
static void number_vcpus(TraceThreads *table)
{
    g_autoptr(GList) all = g_list_sort(g_hash_table_get_values(table->vcpus), compare_vcpus);
    Figure rank = 0;
    for (const GList *link = all; link; link = link->next) {
        const VcpuFacts *vcpu = link->data, *before = link->prev ? link->prev->data : NULL;
        bool follows = before && before->tenant == vcpu->tenant && before->kvm_id >= 0;
        rank = follows ? rank + (vcpu->kvm_id != before->kvm_id) : 0;
        bool has_rank = vcpu->kvm_id == 0 || (vcpu->kvm_id > 0 && vcpu->has_known_siblings);
        writer_put(table->writer, "vcpu", field_id("id", vcpu->row),
                   field_figure("vcpu", vcpu->index < 0 && has_rank ? rank : vcpu->index));
    }
}

void trace_threads_finish(TraceThreads *table, ImportNote *note)
{
    number_vcpus(table);
    if (table->lone_vcpus)
        import_note_lack(note, "PIDs to tell which threads share a VM");
    if (!g_hash_table_size(table->cgroups) && !g_hash_table_size(table->groups)) {
        import_note_lack(note, "cgroups (so no containers)");
        import_note_add_options(note, "--all-cgroups");
    }
}
