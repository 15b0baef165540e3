// What can be had without BPF: each thread's run and wait time from schedstat, and an estimate of
// quota from cpu.stat. A thread that ends loses its wait since the last reading.
#include "host/collect/ledger/unseen_time.h"
#include "host/collect/source.h"
#include "host/ledger/thread_sums.h"
#include "mapping/kernel_file.h"
#include "mapping/process.h"
#include "mapping/tenant_map.h"

#include <unistd.h>

// A thread is often named, or becomes a vCPU, soon after it starts, and seldom later.
enum {
    YOUNG_READINGS = 3,
    LOOK_UP_EVERY = 10,
};

typedef struct {
    int64_t run_ns;
    int64_t wait_ns;
    int64_t switches;
} Schedstat;

typedef struct {
    pid_t tid;
    unsigned age; // in readings
    bool has_ended;
    Schedstat now;
    Schedstat recorded;
    RowId tenant;
    ThreadRole role;
    RowId vcpu;
    char *cgroup;
    bool is_limited; // by that cgroup or one above it
} Watched;

typedef struct {
    Writer *writer;
    TenantMap *tenants;
    UnseenTime *unseen;
    ThreadSums *sums;
    GHashTable *threads;          // of Watched, by TID
    GHashTable *throttled;        // int64_t nanoseconds by cgroup, at this reading
    GHashTable *throttled_before; // and at the last
    char *forks;                  // changes whenever a thread is made
    const Tick *tick;
} Fallback;

static bool read_schedstat(pid_t tid, Schedstat *result)
{
    char text[96];
    if (!kernel_file_peek(text, sizeof(text), "/proc/%d/schedstat", tid))
        return false;
    char *rest = text;
    result->run_ns = g_ascii_strtoll(rest, &rest, 10);
    result->wait_ns = g_ascii_strtoll(rest, &rest, 10);
    result->switches = g_ascii_strtoll(rest, &rest, 10);
    return true;
}

static void watched_free(void *data)
{
    Watched *thread = data;
    g_free(thread->cgroup);
    g_free(thread);
}

static void look_up(Fallback *fallback, Watched *thread)
{
    ThreadOwner owner;
    if (!tenant_map_find_thread(fallback->tenants, thread->tid, &owner))
        return;
    thread->tenant = owner.tenant->id;
    thread->role = owner.role;
    thread->vcpu = owner.vcpu ? owner.vcpu->id : 0;
    const Hierarchy *hierarchy = tenant_map_hierarchy(fallback->tenants);
    g_free(thread->cgroup);
    thread->cgroup = hierarchy_locate_thread(hierarchy, "/proc", thread->tid);
    thread->is_limited =
        thread->cgroup && hierarchy_read_limits(hierarchy, thread->cgroup).quota_us;
}

static bool has_moved(const Fallback *fallback, const Watched *thread)
{
    g_autofree char *cgroup =
        hierarchy_locate_thread(tenant_map_hierarchy(fallback->tenants), "/proc", thread->tid);
    return g_strcmp0(cgroup, thread->cgroup) != 0;
}

static void watch_process(Fallback *fallback, pid_t pid)
{
    g_autoptr(GArray) tids = kernel_directory_ids("/proc/%d/task", pid);
    for (unsigned i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        if (g_hash_table_contains(fallback->threads, GINT_TO_POINTER(tid)))
            continue;
        Watched thread = { .tid = tid, .tenant = HOST_TENANT };
        look_up(fallback, &thread);
        g_hash_table_insert(fallback->threads, GINT_TO_POINTER(tid),
                            g_memdup2(&thread, sizeof(thread)));
    }
}

// The last field of /proc/loadavg is the newest PID, so an unchanged one spares us the search.
static void watch_new_threads(Fallback *fallback)
{
    g_autofree char *text = kernel_file_read(NULL, "/proc/loadavg");
    const char *forks = text ? strrchr(text, ' ') : NULL;
    if (forks && g_strcmp0(forks, fallback->forks) == 0)
        return;
    g_free(fallback->forks);
    fallback->forks = g_strdup(forks);
    g_autoptr(GArray) pids = kernel_directory_ids("/proc");
    for (unsigned i = 0; i < pids->len; i++)
        watch_process(fallback, g_array_index(pids, pid_t, i));
}

// The most that the thread's cgroup, or any above it, has been throttled since the last reading.
static int64_t throttled_gain_ns(Fallback *fallback, const Watched *thread)
{
    int64_t most_ns = 0;
    g_autofree char *path = thread->is_limited ? g_strdup(thread->cgroup) : NULL;
    for (char *end; path && (end = strrchr(path, '/')); *end = '\0') {
        int64_t *now_ns = g_hash_table_lookup(fallback->throttled, path);
        CpuThrottling throttling;
        if (!now_ns && hierarchy_read_throttling(path, &throttling)) {
            now_ns = g_memdup2(&throttling.throttled_ns, sizeof(*now_ns));
            g_hash_table_insert(fallback->throttled, g_strdup(path), now_ns);
        }
        const int64_t *before_ns = g_hash_table_lookup(fallback->throttled_before, path);
        if (now_ns)
            most_ns = MAX(most_ns, *now_ns - (before_ns ? *before_ns : 0));
    }
    return most_ns;
}

static void read_thread(G_GNUC_UNUSED void *tid, void *value, void *fallback)
{
    Watched *thread = value;
    thread->has_ended = !read_schedstat(thread->tid, &thread->now);
    // Counters that have fallen are those of a new thread with the same TID.
    if (thread->now.run_ns < thread->recorded.run_ns ||
        thread->now.wait_ns < thread->recorded.wait_ns ||
        thread->now.switches < thread->recorded.switches) {
        thread->recorded = (Schedstat){ 0 };
        thread->age = 0;
    }
    throttled_gain_ns(fallback, thread);
}

static void take_reading(Fallback *fallback)
{
    GHashTable *oldest = fallback->throttled_before;
    fallback->throttled_before = fallback->throttled;
    g_hash_table_remove_all(fallback->throttled = oldest);
    watch_new_threads(fallback);
    unseen_time_read(fallback->unseen);
    g_hash_table_foreach(fallback->threads, read_thread, fallback);
}

static void start_fallback(void *state)
{
    Fallback *fallback = state;
    take_reading(fallback);
    FOR_EACH_VALUE(Watched, thread, fallback->threads) {
        thread->recorded = thread->now;
        thread->age = 1;
    }
}

static void read_fallback(void *fallback, G_GNUC_UNUSED const Tick *tick)
{
    take_reading(fallback);
}

static void add_budget(const Fallback *fallback, RowId vcpu, const UsageRow *usage)
{
    int64_t wall_ns = fallback->tick->end_ns - fallback->tick->start_ns;
    writer_add(fallback->writer,
               &(BudgetRow){ vcpu, wall_ns, usage->cpu_ns, usage->wait_ns, usage->quota_ns, UNKNOWN,
                             UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN });
}

static pid_t find_host_tid(G_GNUC_UNUSED void *data, uint32_t tid)
{
    return (pid_t)tid;
}

static NameId find_thread_name(void *data, uint32_t tid)
{
    const Fallback *fallback = data;
    ThreadStat stat;
    return thread_read_stat("/proc", (pid_t)tid, &stat)
               ? writer_epoch_name(fallback->writer, stat.name)
               : 0;
}

static NameId find_process_name(void *data, uint32_t tid)
{
    ThreadIds ids;
    return thread_read_ids("/proc", (pid_t)tid, &ids) ? find_thread_name(data, ids.host_pid) : 0;
}

// Returns whether the thread has ended.
static gboolean flush_thread(G_GNUC_UNUSED void *tid, void *value, void *data)
{
    Fallback *fallback = data;
    Watched *thread = value;
    if (thread->has_ended) {
        thread_sums_end(fallback->sums, thread->tid);
        return true;
    }
    bool is_active = memcmp(&thread->now, &thread->recorded, sizeof(Schedstat)) != 0;
    RowId former = thread->tenant;
    if (is_active && (thread->age < YOUNG_READINGS || thread->age % LOOK_UP_EVERY == 0 ||
                      has_moved(fallback, thread)))
        look_up(fallback, thread);
    thread->age += is_active;

    int64_t wait_ns = thread->now.wait_ns - thread->recorded.wait_ns;
    int64_t throttled_ns = throttled_gain_ns(fallback, thread);
    UsageRow usage = {
        .tenant = thread->tenant,
        .role = writer_name(fallback->writer, thread_role_name(thread->role)),
        // Only the cgroups know how to divide the time of a thread that has moved.
        .cpu_ns = thread->tenant == former || thread->role != ROLE_TASK
                      ? thread->now.run_ns - thread->recorded.run_ns
                      : 0,
        .wait_ns = wait_ns,
        .quota_ns = MIN(wait_ns, throttled_ns),
        .switches = thread->now.switches - thread->recorded.switches,
        .migrations = UNKNOWN,
    };
    thread->recorded = thread->now;
    if (is_active) {
        writer_add(fallback->writer, &usage);
        thread_sums_add(fallback->sums, thread->tid, &usage);
        unseen_time_subtract(fallback->unseen, thread->cgroup, usage.cpu_ns);
    }
    if (thread->vcpu)
        add_budget(fallback, thread->vcpu, &usage);
    return false;
}

static void flush_fallback(void *state, const Tick *tick)
{
    Fallback *fallback = state;
    fallback->tick = tick;
    g_hash_table_foreach_remove(fallback->threads, flush_thread, fallback);
    thread_sums_flush(fallback->sums, tick->end_ns - tick->start_ns, tick->ends_detail);
    unseen_time_flush(fallback->unseen, fallback->writer);
}

static void *open_fallback(Collection *collection, GError **error)
{
    if (collection->ledger)
        return NULL;
    if (!read_schedstat(getpid(), &(Schedstat){ 0 })) {
        g_set_error(error, COLLECT_ERROR, 0,
                    "/proc/PID/schedstat cannot be read either, so nobody's CPU time is known" HINT
                    "use a kernel built with CONFIG_SCHED_INFO");
        return NULL;
    }
    writer_warn(
        collection->writer,
        "without the ledger, CPU time and wait come from schedstat, and quota is estimated "
        "from cpu.stat; culprits, exits, placement and the rest of a vCPU's budget are "
        "unknown, as are the waits of short-lived threads, and the last interval of a tenant that "
        "ends counts as the host's");

    writer_set_meta(collection->writer, field_figure("knows_threads", 1));

    Fallback *fallback = g_new(Fallback, 1);
    ThreadCallbacks callbacks = { find_host_tid, find_thread_name, find_process_name, fallback };
    *fallback = (Fallback){
        .writer = collection->writer,
        .tenants = collection->tenants,
        .unseen = unseen_time_new(collection->tenants),
        .sums = thread_sums_new(collection->writer, &callbacks),
        .threads = g_hash_table_new_full(NULL, NULL, NULL, watched_free),
        .throttled = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .throttled_before = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    watch_new_threads(fallback);
    return fallback;
}

static void free_fallback(void *state)
{
    Fallback *fallback = state;
    g_hash_table_unref(fallback->threads);
    g_hash_table_unref(fallback->throttled);
    g_hash_table_unref(fallback->throttled_before);
    unseen_time_free(fallback->unseen);
    thread_sums_free(fallback->sums);
    g_free(fallback->forks);
    g_free(fallback);
}

const Source fallback_source = {
    .name = "schedstat",
    .provides = PART_USAGE_ROWS,
    .needs = PART_TENANTS,
    .uses = PART_LEDGER,
    .open = open_fallback,
    .start = start_fallback,
    .read = read_fallback,
    .flush = flush_fallback,
    .free = free_fallback,
};
