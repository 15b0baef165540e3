// Block requests by tenant and device: summed in the kernel, and read once an interval.

#include "host/collect/bpf/loader.h"
#include "host/collect/bpf/maps.h"
#include "host/collect/disks/io_limits.h"
#include "host/collect/disks/nearest_limit.h"
#include "host/collect/disks/shared.h"
#include "mapping/kernel_file.h"
#include "mapping/tenant_map.h"

#include "host/collect/disks/disks.skel.h"

#include <bpf/bpf.h>
#include <unistd.h>

#define LOST "disk_requests_lost"

// A request takes far less, unless its disk hangs.
#define LONGEST_REQUEST_NS (300 * NS_PER_S)

enum {
    IDLE_SECONDS_KEPT = 30,
    LIMIT_READ_SECONDS = 10,
    LEAST_REQUESTS = 16384,
    REQUESTS_PER_CPU = 256,
    LEAST_SUBMITTERS = 4096,
    SUBMITTERS_PER_CPU = 256,
    LEAST_ACCOUNTS = 4096,
    ACCOUNTS_PER_CPU = 32,
};

// One entry of the kernel's sums.
typedef struct {
    DiskKey key;
    DiskSums recorded;
    DiskSums latest;
    TenantId tenant;       // 0 until it is first recorded
    int64_t idle_since_us; // 0 while it is in use
} Account;

// One tenant's use of one disk, which may come through several accounts.
typedef struct {
    DiskRow row; // of this interval, as are the next
    ThrottleSums throttle;
    char disk[DISK_NAME_SIZE];
    IoLimits limits;
    int64_t limits_last_ns; // for so much more busy time
} Use;

typedef struct {
    Writer *writer;
    TenantMap *map;
    struct disks_bpf *bpf;
    GHashTable *accounts;
    GHashTable *uses;
    uint64_t recorded_skips;
    bool times_limits; // else a tenant counts as held back while it runs at one
} Disks;

static unsigned hash_account(const void *key)
{
    const DiskKey *account = key;
    return g_int64_hash(&account->payer) * 31 + account->disk;
}

static gboolean equal_accounts(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(DiskKey)) == 0;
}

static unsigned hash_use(const void *key)
{
    const DiskRow *row = key;
    return (unsigned)(row->tenant * 31 + row->device);
}

static gboolean equal_uses(const void *a, const void *b)
{
    const DiskRow *left = a;
    const DiskRow *right = b;
    return left->tenant == right->tenant && left->device == right->device;
}

static void free_use(void *use)
{
    io_limits_clear(&((Use *)use)->limits);
    g_free(use);
}

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    const Disks *disks = data;
    const struct bpf_map *vms = disks->bpf->maps.disk_vms;
    const pid_t *pid = &(pid_t){ tenant_is_own(tenant) ? getpid() : tenant->host_pid };
    if (*pid && !tenant->is_gone)
        bpf_map__update_elem(vms, pid, sizeof *pid, &tenant->id, sizeof tenant->id, BPF_ANY);
    else if (*pid && event == TENANT_GONE)
        bpf_map__delete_elem(vms, pid, sizeof *pid, 0);
}

static void update_sums(const void *key, const void *sums, void *data)
{
    Disks *disks = data;
    Account *account = g_hash_table_lookup(disks->accounts, key);
    if (!account) {
        account = g_new0(Account, 1);
        account->key = *(const DiskKey *)key;
        g_hash_table_add(disks->accounts, account);
    }
    account->latest = *(const DiskSums *)sums;
}

static void disks_read(void *state, const Tick *tick G_GNUC_UNUSED)
{
    Disks *disks = state;
    map_read(disks->bpf->maps.disk_sums, update_sums, disks);
}

static void disks_start(void *state)
{
    Disks *disks = state;
    disks_read(disks, NULL);
    FOR_EACH_VALUE(Account, account, disks->accounts)
        account->recorded = account->latest;
}

static TenantId find_tenant(TenantMap *map, const DiskKey *key)
{
    if (key->payer_kind == PAYER_TENANT)
        return (TenantId)key->payer;
    const Hierarchy *io = hierarchy_get_io();
    if (key->payer_kind == PAYER_CGROUP || io->id == tenant_map_hierarchy(map)->id)
        return tenant_map_find_cgroup(map, key->payer)->id;
    g_autofree char *path = hierarchy_find_path(io, key->payer);
    return path ? tenant_map_find_path(map, path)->id : HOST_TENANT;
}

static Use *use_of(Disks *disks, const Account *account)
{
    DiskRow key = { .tenant = account->tenant,
                    .device = writer_name(disks->writer, account->latest.disk) };
    Use *use = g_hash_table_lookup(disks->uses, &key);
    if (!use) {
        use = g_new0(Use, 1);
        use->row = key;
        g_strlcpy(use->disk, account->latest.disk, sizeof use->disk);
        g_hash_table_add(disks->uses, use);
    }
    return use;
}

static void add_throttle_gains(ThrottleSums *gains, const ThrottleSums *now,
                               const ThrottleSums *before)
{
    for (size_t i = 0; i < G_N_ELEMENTS(gains->bios); i++) {
        gains->bios[i] += now->bios[i] - before->bios[i];
        gains->bytes[i] += now->bytes[i] - before->bytes[i];
    }
    gains->wait_ns += now->wait_ns - before->wait_ns;
    // The accounts of one tenant may have been held at the same time.
    gains->held_ns = MAX(gains->held_ns, now->held_ns - before->held_ns);
    gains->io_cgroup = now->held_ns > before->held_ns ? now->io_cgroup : gains->io_cgroup;
}

static void add_gains(Writer *writer, DiskRow *row, const DiskSums *now, const DiskSums *before)
{
    row->reads += (Figure)(now->requests[0] - before->requests[0]);
    row->writes += (Figure)(now->requests[1] - before->requests[1]);
    row->read_bytes += (Figure)(now->bytes[0] - before->bytes[0]);
    row->write_bytes += (Figure)(now->bytes[1] - before->bytes[1]);
    row->queue_ns += (Figure)(now->queue_ns - before->queue_ns);
    row->device_ns += (Figure)(now->device_ns - before->device_ns);
    row->flushes += (Figure)(now->flushes - before->flushes);
    row->flush_ns += (Figure)(now->flush_ns - before->flush_ns);
    row->async_writes += (Figure)(now->async_writes - before->async_writes);
    row->async_ns += (Figure)(now->async_ns - before->async_ns);
    for (unsigned i = 0; i < LATENCY_BUCKETS; i++) {
        uint32_t count = now->latencies[i] - before->latencies[i];
        if (count > 0)
            writer_add(writer, &(DiskBucketRow){ row->tenant, row->device, latency_bucket_low_ns(i),
                                                 latency_bucket_low_ns(i + 1), count });
    }
}

static bool is_idle(const Account *account)
{
    return memcmp(&account->latest, &account->recorded, sizeof(DiskSums)) == 0;
}

// A request may have ended since the reading, so the sums are read once more as they go.
static bool close_account(const Disks *disks, Account *account)
{
    return bpf_map__lookup_and_delete_elem(disks->bpf->maps.disk_sums, &account->key,
                                           sizeof(DiskKey), &account->latest, sizeof(DiskSums),
                                           0) == 0;
}

// Returns whether the account is closed.
static gboolean record_account(void *key, void *value G_GNUC_UNUSED, void *data)
{
    Disks *disks = data;
    Account *account = key;
    int64_t now_us = g_get_monotonic_time();
    account->idle_since_us = is_idle(account) ? account->idle_since_us ?: now_us : 0;
    bool is_closed = account->idle_since_us &&
                     now_us - account->idle_since_us > IDLE_SECONDS_KEPT * G_TIME_SPAN_SECOND &&
                     close_account(disks, account);
    if (is_idle(account))
        return is_closed;

    if (!tenant_map_get(disks->map, account->tenant))
        account->tenant = find_tenant(disks->map, &account->key);
    Use *use = use_of(disks, account);
    add_gains(disks->writer, &use->row, &account->latest, &account->recorded);
    add_throttle_gains(&use->throttle, &account->latest.throttle, &account->recorded.throttle);
    account->recorded = account->latest;
    return is_closed;
}

// A held bio's own cgroup may lie below its tenant's, as where libvirt puts a VM's limits.
static void read_limits(const Disks *disks, Use *use)
{
    const Hierarchy *io = hierarchy_get_io();
    const Tenant *tenant = tenant_map_get(disks->map, use->row.tenant);
    g_autofree char *held =
        use->throttle.io_cgroup ? hierarchy_find_path(io, use->throttle.io_cgroup) : NULL;
    const char *cgroup = held ?: tenant && !tenant->is_gone ? tenant->cgroup : NULL;
    char device[32];
    if (cgroup && kernel_file_peek(device, sizeof device, "/sys/block/%s/dev", use->disk))
        io_limits_read(&use->limits, io, cgroup, g_strchomp(device));
    use->limits_last_ns = LIMIT_READ_SECONDS * NS_PER_S;
}

// Names in ROW the limit that USED comes nearest to.
static NearestLimit name_limit(const Disks *disks, Use *use, const uint64_t used[LIMIT_COUNT],
                               int64_t span_ns, DiskThrottleRow *row)
{
    if (use->limits_last_ns <= 0)
        read_limits(disks, use);
    use->limits_last_ns -= span_ns;

    NearestLimit nearest = { 0 };
    const char *cgroup = NULL;
    for (IoLimitKind kind = 0; kind < LIMIT_COUNT; kind++) {
        const IoLimit *limit = &use->limits.by_kind[kind];
        if (nearest_limit_try(&nearest, io_limit_name(kind), limit->per_second, used[kind]))
            cgroup = limit->cgroup;
    }
    g_autofree char *setting = nearest_limit_spell(&nearest);
    row->setting = writer_epoch_name(disks->writer, setting);
    row->cgroup = writer_epoch_name(disks->writer, cgroup);
    return nearest;
}

static void add_timed_throttle(const Disks *disks, Use *use, int64_t span_ns)
{
    const ThrottleSums *held = &use->throttle;
    const uint64_t used[] = { held->bytes[0], held->bytes[1], held->bios[0], held->bios[1] };
    DiskThrottleRow row = { use->row.tenant, use->row.device, .held_ns = (Figure)held->held_ns,
                            .requests = (Figure)(held->bios[0] + held->bios[1]),
                            .wait_ns = (Figure)held->wait_ns };
    if (!name_limit(disks, use, used, span_ns, &row).name)
        use->limits_last_ns = 0; // It is newer than the last reading.
    writer_add(disks->writer, &row);
}

static void add_inferred_throttle(const Disks *disks, Use *use, int64_t span_ns)
{
    const DiskRow *made = &use->row;
    const uint64_t used[] = { made->read_bytes, made->write_bytes, made->reads, made->writes };
    DiskThrottleRow row = { made->tenant, made->device, .held_ns = span_ns, .requests = UNKNOWN,
                            .wait_ns = UNKNOWN };
    NearestLimit nearest = name_limit(disks, use, used, span_ns, &row);
    if (nearest_limit_is_reached(&nearest, span_ns))
        writer_add(disks->writer, &row);
}

// Returns whether the use is over.
static bool record_use(const Disks *disks, Use *use, int64_t span_ns)
{
    DiskRow *row = &use->row;
    row->span_ns = span_ns;
    bool is_used = row->reads + row->writes + row->read_bytes + row->write_bytes + row->flushes > 0;
    if (is_used)
        writer_add(disks->writer, row);
    if (use->throttle.held_ns > 0)
        add_timed_throttle(disks, use, span_ns);
    else if (is_used && !disks->times_limits)
        add_inferred_throttle(disks, use, span_ns);
    use->row = (DiskRow){ .tenant = row->tenant, .device = row->device };
    use->throttle = (ThrottleSums){ 0 };
    return !tenant_map_get(disks->map, row->tenant);
}

// The kernel skips a program that would interrupt itself, as one completion can another.
static uint64_t count_skips(const struct bpf_program *program)
{
    struct bpf_prog_info info = { 0 };
    bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &(__u32){ sizeof info });
    return info.recursion_misses;
}

static void drop_if_stale(const void *key, const void *value, void *data)
{
    const Disks *disks = data;
    const DiskRequest *request = value;
    if (clock_now_ns(CLOCK_MONOTONIC) - (int64_t)request->submitted_ns > LONGEST_REQUEST_NS &&
        bpf_map__delete_elem(disks->bpf->maps.disk_requests, key, sizeof(__u64), 0) == 0)
        writer_count(disks->writer, LOST, 1);
}

static void record_losses(Disks *disks)
{
    // A request whose end was missed keeps its entry until its bio is reused, or room runs out.
    if (disks->bpf->bss->lost_requests > 0)
        map_read(disks->bpf->maps.disk_requests, drop_if_stale, disks);
    take_lost_count(disks->writer, LOST, &disks->bpf->bss->lost_requests);

    uint64_t skips = count_skips(disks->bpf->progs.on_complete);
    if (skips > disks->recorded_skips)
        writer_count(disks->writer, LOST, (Figure)(skips - disks->recorded_skips));
    disks->recorded_skips = skips;
}

static void disks_flush(void *state, const Tick *tick)
{
    Disks *disks = state;
    g_hash_table_foreach_remove(disks->accounts, record_account, disks);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, disks->uses);
    for (Use *use; g_hash_table_iter_next(&iterator, (void **)&use, NULL);)
        if (record_use(disks, use, tick->end_ns - tick->start_ns))
            g_hash_table_iter_remove(&iterator);
    record_losses(disks);
}

static void size_maps(struct disks_bpf *bpf, bool hooks_limits)
{
    int cpus = libbpf_num_possible_cpus();
    int requests = MAX(LEAST_REQUESTS, REQUESTS_PER_CPU * cpus);
    bpf->rodata->submitter_count = MAX(LEAST_SUBMITTERS, SUBMITTERS_PER_CPU * cpus);
    bpf_map__set_max_entries(bpf->maps.disk_submitters, bpf->rodata->submitter_count);
    bpf_map__set_max_entries(bpf->maps.disk_requests, requests);
    bpf_map__set_max_entries(bpf->maps.disk_held, hooks_limits ? requests : 1);
    bpf_map__set_max_entries(bpf->maps.disk_sums, MAX(LEAST_ACCOUNTS, ACCOUNTS_PER_CPU * cpus));
}

// What ends a request or a wait is attached before what begins it, or its entry could be left
// behind. Not every kernel lets BPF hook its functions.
static bool attach(struct disks_bpf *bpf)
{
    bpf_program__set_autoattach(bpf->progs.on_new_request, false);
    bpf_program__set_autoattach(bpf->progs.on_release, false);
    bpf_program__set_autoattach(bpf->progs.on_limit, false);
    if (bpf_program__autoload(bpf->progs.on_release) &&
        (bpf->links.on_release = bpf_program__attach(bpf->progs.on_release)))
        bpf->links.on_limit = bpf_program__attach(bpf->progs.on_limit);
    return disks_bpf__attach(bpf) == 0 &&
           (bpf->links.on_new_request = bpf_program__attach(bpf->progs.on_new_request));
}

// Returns NULL and sets errno on failure.
static struct disks_bpf *load_program(const Collection *collection, bool hooks_limits)
{
    struct disks_bpf *bpf = disks_bpf__open_opts(loader_options());
    if (!bpf)
        return NULL;
    bpf->rodata->tenants_on_v1 = tenant_map_hierarchy(collection->tenants)->id != 0;
    bpf->rodata->host_tenant = HOST_TENANT;
    bpf_program__set_autoload(bpf->progs.on_limit, hooks_limits);
    bpf_program__set_autoload(bpf->progs.on_release, hooks_limits);
    size_maps(bpf, hooks_limits);
    if (loader_load(bpf->skeleton) && attach(bpf))
        return bpf;
    int cause = errno;
    disks_bpf__destroy(bpf);
    errno = cause;
    return NULL;
}

static void *disks_open(Collection *collection, GError **error)
{
    struct disks_bpf *bpf = load_program(collection, true) ?: load_program(collection, false);
    if (!bpf)
        return loader_fail("disks are not measured", error);
    const Hierarchy *io = hierarchy_get_io();
    writer_set_meta(collection->writer,
                    field_figure("times_io_limits", bpf->links.on_limit != NULL));
    writer_set_meta(collection->writer, field_text("io_cgroup_mount", io->mount));
    writer_set_meta(collection->writer, field_figure("io_cgroup_version", io->id ? 1 : 2));

    Disks *disks = g_new(Disks, 1);
    *disks = (Disks){
        .writer = collection->writer,
        .map = collection->tenants,
        .bpf = bpf,
        .accounts = g_hash_table_new_full(hash_account, equal_accounts, g_free, NULL),
        .uses = g_hash_table_new_full(hash_use, equal_uses, free_use, NULL),
        .times_limits = bpf->links.on_limit,
    };
    tenant_map_watch(disks->map, on_tenant, disks);
    return disks;
}

static void disks_stop(void *state)
{
    disks_bpf__detach(((Disks *)state)->bpf);
}

static void disks_free(void *state)
{
    Disks *disks = state;
    tenant_map_unwatch(disks->map, on_tenant, disks);
    disks_bpf__destroy(disks->bpf);
    g_hash_table_unref(disks->accounts);
    g_hash_table_unref(disks->uses);
    g_free(disks);
}

const Source disks_source = {
    .name = "disks",
    .needs = PART_TENANTS | PART_LEDGER, // where that is off, so is BPF
    .open = disks_open,
    .start = disks_start,
    .read = disks_read,
    .flush = disks_flush,
    .stop = disks_stop,
    .free = disks_free,
};
