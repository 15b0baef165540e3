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
} VcpuNote;

struct TraceThreads {
    Writer *writer;
    GuestNames *guests;
    GHashTable *threads;                  // by TID
    RosterThread *recent[RECENT_THREADS]; // the last one seen, for each remainder of a TID
    GHashTable *vms;                      // tenants by PID, or by TID where that is unknown
    GHashTable *groups;  // tenants by their topmost cgroup, or by the name of their PID namespace
    GHashTable *cgroups; // paths by id
    GHashTable *keys;
    GHashTable *living; // the tenants that have had a thread, and are not gone
    GHashTable *vcpus;  // of VcpuNote, by row
    uint64_t age;       // grows whenever any thread's owner may have changed
    bool knows_pids;
    unsigned lone_vcpus;
};

static const Owner host = { HOST_TENANT, TENANT_HOST, ROLE_TASK };

static void put_name(TraceThreads *trace_threads, RowId tenant, const char *name)
{
    bool is_taken = g_hash_table_contains(trace_threads->keys, name);
    char *key = is_taken ? g_strdup_printf("%s#%" PRId64, name, tenant) : g_strdup(name);
    writer_put(trace_threads->writer, "tenant", field_id("id", tenant), field_text("name", name),
               field_text("key", key));
    g_hash_table_add(trace_threads->keys, key);
}

static void put_tenant(TraceThreads *trace_threads, RowId tenant, TenantKind kind, const char *name)
{
    put_name(trace_threads, tenant, name);
    writer_put(trace_threads->writer, "tenant", field_id("id", tenant),
               field_text("kind", tenant_kind_name(kind)));
}

static RowId add_tenant(TraceThreads *trace_threads, TenantKind kind, const char *name)
{
    RowId tenant = writer_new_id(trace_threads->writer);
    if (tenant == HOST_TENANT)
        tenant = writer_new_id(trace_threads->writer);
    put_tenant(trace_threads, tenant, kind, name);
    return tenant;
}

TraceThreads *trace_threads_new(Writer *writer, GuestNames *guests)
{
    TraceThreads *trace_threads = g_new(TraceThreads, 1);
    *trace_threads = (TraceThreads){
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
    put_tenant(trace_threads, HOST_TENANT, TENANT_HOST, "host");
    return trace_threads;
}

void trace_threads_free(TraceThreads *trace_threads)
{
    g_hash_table_unref(trace_threads->threads);
    g_hash_table_unref(trace_threads->vms);
    g_hash_table_unref(trace_threads->groups);
    g_hash_table_unref(trace_threads->cgroups);
    g_hash_table_unref(trace_threads->keys);
    g_hash_table_unref(trace_threads->living);
    g_hash_table_unref(trace_threads->vcpus);
    g_free(trace_threads);
}

static RowId find_vm(const TraceThreads *trace_threads, int32_t pid)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(trace_threads->vms, GINT_TO_POINTER(pid)));
}

static RowId get_vm(TraceThreads *trace_threads, const TraceThread *thread)
{
    bool has_pid = thread->pid > 0;
    int32_t number = has_pid ? thread->pid : thread->tid;
    RowId vm = find_vm(trace_threads, number);
    if (vm)
        return vm;
    g_autofree char *name = g_strdup_printf("vm-%d", number);
    vm = add_tenant(trace_threads, TENANT_VM, name);
    writer_put(trace_threads->writer, "tenant", field_id("id", vm),
               field_figure("host_pid", has_pid ? number : UNKNOWN));
    guest_names_identify(trace_threads->guests, vm,
                         &(GuestIdentity){ .name = name, .host_pid = number });
    g_hash_table_insert(trace_threads->vms, GINT_TO_POINTER(number), GSIZE_TO_POINTER(vm));
    trace_threads->lone_vcpus += !has_pid;
    trace_threads->age++;
    return vm;
}

// Makes the VM at once, so that its other threads are its own from the start.
static void note_change(TraceThreads *trace_threads, RosterThread *thread)
{
    thread->owner_age = 0;
    if (thread->is_vcpu && thread->id.pid > 0)
        get_vm(trace_threads, &thread->id);
}

RosterThread *trace_threads_find(const TraceThreads *trace_threads, int32_t tid)
{
    return g_hash_table_lookup(trace_threads->threads, GINT_TO_POINTER(tid));
}

RosterThread *trace_threads_see(TraceThreads *trace_threads, const TraceThread *seen)
{
    int32_t tid = MAX(seen->tid, 0);
    RosterThread **recent = &trace_threads->recent[tid % RECENT_THREADS];
    RosterThread *thread =
        *recent && (*recent)->id.tid == tid ? *recent : trace_threads_find(trace_threads, tid);
    if (!thread) {
        thread = g_new(RosterThread, 1);
        *thread = (RosterThread){ .id = { tid, tid ? TRACE_UNKNOWN : 0, "" },
                                  .vcpu_id = TRACE_UNKNOWN,
                                  .vcpu_index = TRACE_UNKNOWN };
        g_hash_table_insert(trace_threads->threads, GINT_TO_POINTER(tid), thread);
    }
    *recent = thread;
    if (tid && seen->pid > 0 && seen->pid != thread->id.pid) {
        trace_threads->knows_pids = true;
        thread->id.pid = seen->pid;
        note_change(trace_threads, thread);
    }
    if (tid && seen->comm[0] && memcmp(seen->comm, thread->id.comm, TRACE_COMM_SIZE) != 0) {
        memcpy(thread->id.comm, seen->comm, TRACE_COMM_SIZE);
        thread->vcpu_index = vcpu_index_from_name(seen->comm);
        // A thread that a vCPU starts has its name at first.
        thread->is_vcpu = thread->runs_guest || thread->vcpu_index != TRACE_UNKNOWN;
        note_change(trace_threads, thread);
    }
    return thread;
}

void trace_threads_remove(TraceThreads *trace_threads, RosterThread *thread)
{
    int32_t tid = thread->id.tid;
    if (thread->owner.vcpu && thread->id.pid <= 0)
        g_hash_table_remove(trace_threads->vms, GINT_TO_POINTER(tid));
    trace_threads->recent[tid % RECENT_THREADS] = NULL;
    g_hash_table_remove(trace_threads->threads, GINT_TO_POINTER(tid));
}

static void learn_vcpu(TraceThreads *trace_threads, RosterThread *thread, int32_t vcpu_id)
{
    bool has_new_id = vcpu_id >= 0 && thread->vcpu_id == TRACE_UNKNOWN;
    if (!thread->id.tid || (thread->runs_guest && !has_new_id))
        return;
    thread->is_vcpu = thread->runs_guest = true;
    if (has_new_id)
        thread->vcpu_id = vcpu_id;
    note_change(trace_threads, thread);
}

// perf makes up a fork, with no time, for each thread that was there before it.
static RosterThread *learn_fork(TraceThreads *trace_threads, const TraceEvent *event)
{
    RosterThread *earlier = trace_threads_find(trace_threads, event->current.tid);
    if (earlier && earlier->exited_intervals)
        trace_threads_remove(trace_threads, earlier);
    if (event->time_ns && event->current.tid == event->current.pid)
        g_hash_table_remove(trace_threads->vms, GINT_TO_POINTER(event->current.pid));
    RosterThread *child = trace_threads_see(trace_threads, &event->current);
    const RosterThread *parent = trace_threads_find(trace_threads, event->sched.thread.tid);
    if (parent && parent != child && event->time_ns) {
        memcpy(child->id.comm, parent->id.comm, TRACE_COMM_SIZE);
        child->cgroup_id = parent->cgroup_id;
        child->pid_namespace = parent->pid_namespace;
    }
    return child;
}

RosterThread *trace_threads_learn(TraceThreads *trace_threads, const TraceEvent *event)
{
    if (event->kind == TRACE_FORK)
        return learn_fork(trace_threads, event);
    RosterThread *thread = trace_threads_see(trace_threads, &event->current);
    if (event->kind == TRACE_CGROUP) {
        g_hash_table_insert(trace_threads->cgroups, GSIZE_TO_POINTER(event->cgroup_id),
                            g_strdup(event->cgroup_path));
        trace_threads->age++;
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
        learn_vcpu(trace_threads, thread, event->vcpu_id);
    } else if (event->kind == TRACE_KVM_EXIT) {
        learn_vcpu(trace_threads, thread, event->exit.vcpu_id);
    } else if (event->kind == TRACE_SAMPLE && event->sample.is_guest) {
        learn_vcpu(trace_threads, thread, TRACE_UNKNOWN);
    }
    return thread;
}

static RowId find_group(const TraceThreads *trace_threads, const char *key)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(trace_threads->groups, key));
}

// VM is the tenant that a VM's cgroup is to name. Without one such a cgroup stays nobody's.
static RowId get_group(TraceThreads *trace_threads, const char *path, const CgroupOwner *owner,
                       RowId parent, RowId vm, int32_t pid)
{
    g_autofree char *top = g_strndup(path, owner->path_length);
    RowId tenant = find_group(trace_threads, top);
    if (tenant || (owner->kind == TENANT_VM && !vm))
        return tenant;
    g_autofree char *name = cgroup_owner_short_name(owner);
    tenant = owner->kind == TENANT_VM ? vm : add_tenant(trace_threads, owner->kind, name);
    if (tenant == vm && *name) {
        put_name(trace_threads, vm, name);
        guest_names_identify(trace_threads->guests, vm,
                             &(GuestIdentity){ .name = name, .host_pid = pid });
    }
    writer_put(trace_threads->writer, "tenant", field_id("id", tenant), field_id("parent", parent),
               field_text("runtime", owner->runtime), field_text("cgroup", top),
               field_text("runtime_id", *owner->id ? owner->id : NULL));
    g_hash_table_insert(trace_threads->groups, g_steal_pointer(&top), GSIZE_TO_POINTER(tenant));
    return tenant;
}

static Owner cgroup_owner(TraceThreads *trace_threads, const RosterThread *thread, RowId vm)
{
    const char *path =
        g_hash_table_lookup(trace_threads->cgroups, GSIZE_TO_POINTER(thread->cgroup_id));
    CgroupOwners owners = { .count = 0 };
    if (path)
        cgroup_path_classify(path, &owners);
    RowId own_vm = find_vm(trace_threads, thread->id.pid);
    Owner found = host;
    for (const CgroupOwner *owner = owners.owners; owner < owners.owners + owners.count; owner++) {
        if (owner->kind == TENANT_HOST || (vm && owner->kind == TENANT_SERVICE))
            continue;
        RowId parent = found.kind == TENANT_CONTAINER ? found.tenant : 0;
        RowId tenant = get_group(trace_threads, path, owner, parent, own_vm, thread->id.pid);
        if (tenant)
            found = (Owner){ tenant, owner->kind,
                             owner->kind == TENANT_VM ? ROLE_EMULATOR : ROLE_TASK };
    }
    return found;
}

static Owner namespace_owner(TraceThreads *trace_threads, uint64_t namespace)
{
    g_autofree char *name = g_strdup_printf("pidns-%" PRIu64, namespace);
    RowId tenant = find_group(trace_threads, name);
    if (!tenant) {
        tenant = add_tenant(trace_threads, TENANT_CONTAINER, name);
        g_hash_table_insert(trace_threads->groups, g_steal_pointer(&name),
                            GSIZE_TO_POINTER(tenant));
    }
    return (Owner){ tenant, TENANT_CONTAINER, ROLE_TASK };
}

// Where the trace gives PIDs, a vCPU that has not shown its own yet waits for it.
static RowId vm_of(TraceThreads *trace_threads, const RosterThread *thread)
{
    if (thread->is_vcpu && (thread->id.pid > 0 || thread->runs_guest || !trace_threads->knows_pids))
        return get_vm(trace_threads, &thread->id);
    RowId vm = find_vm(trace_threads, thread->id.pid);
    int32_t tid = MAX(kernel_name_number(thread->id.comm, "vhost-", ""),
                      kernel_name_number(thread->id.comm, "kvm-pit/", ""));
    const RosterThread *served = trace_threads_find(trace_threads, tid);
    return vm ?: find_vm(trace_threads, served && served->id.pid > 0 ? served->id.pid : tid);
}

static RowId put_vcpu(TraceThreads *trace_threads, const RosterThread *thread, RowId vm)
{
    RowId row = thread->owner.vcpu ?: writer_new_id(trace_threads->writer);
    VcpuNote note = { row, vm, thread->id.pid > 0, thread->vcpu_id, thread->vcpu_index };
    g_hash_table_insert(trace_threads->vcpus, GSIZE_TO_POINTER(row), g_memdup2(&note, sizeof note));
    writer_put(trace_threads->writer, "vcpu", field_id("id", row), field_id("tenant", vm),
               field_figure("vcpu_id", thread->vcpu_id), field_figure("host_tid", thread->id.tid));
    return row;
}

static Owner find_owner(TraceThreads *trace_threads, const RosterThread *thread)
{
    if (!thread->id.tid)
        return host;
    RowId vm = vm_of(trace_threads, thread);
    Owner outer = cgroup_owner(trace_threads, thread, vm);
    if (vm && outer.kind == TENANT_CONTAINER && find_vm(trace_threads, thread->id.pid))
        writer_put(trace_threads->writer, "tenant", field_id("id", vm),
                   field_id("parent", outer.tenant));
    if (vm && thread->is_vcpu)
        return (Owner){ vm, TENANT_VM, ROLE_VCPU, put_vcpu(trace_threads, thread, vm) };
    if (vm)
        return (Owner){ vm, TENANT_VM, thread_role_from_name(thread->id.comm) };
    if (!thread->cgroup_id && thread->pid_namespace && thread->pid_namespace != HOST_PID_NAMESPACE)
        return namespace_owner(trace_threads, thread->pid_namespace);
    return outer;
}

static void put_gone(TraceThreads *trace_threads, RowId tenant, Figure gone_ns)
{
    writer_put(trace_threads->writer, "tenant", field_id("id", tenant),
               field_figure("gone_ns", gone_ns));
}

const Owner *trace_threads_owner(TraceThreads *trace_threads, RosterThread *thread)
{
    if (thread->owner_age != trace_threads->age) {
        thread->owner = find_owner(trace_threads, thread);
        thread->owner_age = trace_threads->age;
        RowId tenant = thread->owner.tenant;
        if (tenant != HOST_TENANT &&
            g_hash_table_add(trace_threads->living, GSIZE_TO_POINTER(tenant)))
            put_gone(trace_threads, tenant, UNKNOWN);
    }
    return &thread->owner;
}

void trace_threads_review(TraceThreads *trace_threads,
                          void (*visit)(RosterThread *thread, void *data), void *data)
{
    GHashTableIter threads;
    void *value;
    g_hash_table_iter_init(&threads, trace_threads->threads);
    while (g_hash_table_iter_next(&threads, NULL, &value)) {
        RosterThread *thread = value;
        visit(thread, data);
        if (thread->exited_intervals && thread->exited_intervals++ > 1) {
            trace_threads->recent[thread->id.tid % RECENT_THREADS] = NULL;
            g_hash_table_iter_remove(&threads);
        }
    }
}

void trace_threads_end_tenants(TraceThreads *trace_threads, int64_t end_ns)
{
    g_autoptr(GHashTable) ended = g_steal_pointer(&trace_threads->living);
    trace_threads->living = g_hash_table_new(NULL, NULL);
    GHashTableIter each;
    void *tenant, *value;
    g_hash_table_iter_init(&each, trace_threads->threads);
    while (g_hash_table_size(ended) && g_hash_table_iter_next(&each, NULL, &value)) {
        const RosterThread *thread = value;
        tenant = GSIZE_TO_POINTER(thread->owner.tenant);
        if (g_hash_table_remove(ended, tenant))
            g_hash_table_add(trace_threads->living, tenant);
    }
    g_hash_table_iter_init(&each, ended);
    while (g_hash_table_iter_next(&each, &tenant, NULL))
        put_gone(trace_threads, GPOINTER_TO_SIZE(tenant), end_ns);
}

static int compare_vcpus(const void *a, const void *b)
{
    const VcpuNote *x = a, *y = b;
    if (x->tenant != y->tenant)
        return x->tenant < y->tenant ? -1 : 1;
    return (x->kvm_id > y->kvm_id) - (x->kvm_id < y->kvm_id);
}

// A name gives the index outright. Else it is the rank of KVM's id among the VM's vCPUs.
static void number_vcpus(TraceThreads *trace_threads)
{
    g_autoptr(GList) notes =
        g_list_sort(g_hash_table_get_values(trace_threads->vcpus), compare_vcpus);
    Figure rank = 0;
    for (const GList *link = notes; link; link = link->next) {
        const VcpuNote *note = link->data, *before = link->prev ? link->prev->data : NULL;
        bool follows = before && before->tenant == note->tenant && before->kvm_id >= 0;
        rank = follows ? rank + (note->kvm_id != before->kvm_id) : 0;
        bool has_rank = note->kvm_id == 0 || (note->kvm_id > 0 && note->has_known_siblings);
        writer_put(trace_threads->writer, "vcpu", field_id("id", note->row),
                   field_figure("vcpu", note->index < 0 && has_rank ? rank : note->index));
    }
}

void trace_threads_finish(TraceThreads *trace_threads, ImportNote *note)
{
    number_vcpus(trace_threads);
    if (trace_threads->lone_vcpus)
        import_note_lack(note, "PIDs to tell which threads share a VM");
    if (!g_hash_table_size(trace_threads->cgroups) && !g_hash_table_size(trace_threads->groups)) {
        import_note_lack(note, "cgroups (so no containers)");
        import_note_add_options(note, "--all-cgroups");
    }
}
