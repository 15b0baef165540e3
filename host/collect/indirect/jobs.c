#include "host/collect/indirect/jobs.h"

#include "host/collect/bpf/loader.h"
#include "host/collect/bpf/maps.h"
#include "host/collect/ledger/ledger.h"
#include "host/ledger/deltas.h"
#include "mapping/tenant_map.h"

#include "host/collect/indirect/jobs.skel.h"

#include <sys/sysinfo.h>

#define NOT_MEASURED "the host's work for tenants is not measured"

enum {
    LEAST_JOBS = 2048,
    JOBS_PER_CPU = 64,
};

// One entry of the kernel's.
typedef struct {
    JobKey key;
    uint64_t recorded_ns;
    TenantId client;
} Account;

struct Jobs {
    const Collection *collection;
    struct jobs_bpf *bpf;
    GHashTable *accounts;
};

typedef struct {
    Jobs *jobs;
    JobFunc *func;
    Indirect *indirect;
    GArray *idle; // of JobKey
} Reading;

static unsigned hash_job(const void *data)
{
    const JobKey *key = data;
    return g_int64_hash(&key->client) * 31 + key->worker;
}

static gboolean equal_jobs(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(JobKey)) == 0;
}

void jobs_follow_kvm(Jobs *jobs)
{
    struct jobs_bpf *bpf = jobs->bpf;
    bpf->links.on_paged_in = bpf_program__attach(bpf->progs.on_paged_in);
    if (bpf->links.on_paged_in)
        bpf->links.on_work = bpf_program__attach(bpf->progs.on_work);
}

// What ends a job is attached before what begins it.
static bool load_program(struct jobs_bpf *bpf, const Ledger *ledger, GError **error)
{
    if (!bpf)
        return loader_fail(NOT_MEASURED, error);
    unsigned count = MAX(LEAST_JOBS, JOBS_PER_CPU * get_nprocs());
    bpf_map__set_max_entries(bpf->maps.open_jobs, count);
    bpf_map__set_max_entries(bpf->maps.job_times, count);
    if (!ledger_share(ledger, bpf->obj, error))
        return false;
    return (loader_load(bpf->skeleton) &&
            (bpf->links.on_written = bpf_program__attach(bpf->progs.on_written)) &&
            (bpf->links.on_writeback = bpf_program__attach(bpf->progs.on_writeback))) ||
           loader_fail(NOT_MEASURED, error);
}

Jobs *jobs_new(const Collection *collection, GError **error)
{
    Jobs *jobs = g_new(Jobs, 1);
    *jobs = (Jobs){ collection, jobs_bpf__open_opts(loader_options()),
                    g_hash_table_new_full(hash_job, equal_jobs, g_free, NULL) };
    if (!load_program(jobs->bpf, collection->ledger, error)) {
        jobs_free(jobs);
        return NULL;
    }
    jobs_follow_kvm(jobs);
    return jobs;
}

void jobs_stop(Jobs *jobs)
{
    jobs_bpf__detach(jobs->bpf);
}

void jobs_free(Jobs *jobs)
{
    jobs_bpf__destroy(jobs->bpf);
    g_hash_table_unref(jobs->accounts);
    g_free(jobs);
}

static TenantId find_client(const Collection *collection, const JobKey *key)
{
    if (key->kind == WORK_PAGE_IN)
        return ledger_owner(collection->ledger, ledger_find_vcpu(collection->ledger, key->client))
            .tenant;
    g_autofree char *path = hierarchy_find_path(hierarchy_get_memory(), key->client);
    return path ? tenant_map_find_path(collection->tenants, path)->id : HOST_TENANT;
}

static Account *find_account(Jobs *jobs, const JobKey *key)
{
    Account *account = g_hash_table_lookup(jobs->accounts, key);
    if (!account) {
        account = g_new(Account, 1);
        *account = (Account){ *key, .client = find_client(jobs->collection, key) };
        g_hash_table_add(jobs->accounts, account);
    }
    return account;
}

static void read_job(const void *key, const void *value, void *data)
{
    const Reading *reading = data;
    const JobTimes *times = value;
    Account *account = find_account(reading->jobs, key);
    uint64_t total_ns = times->done_ns;
    if (times->since_run_ns) {
        uint64_t run_ns = ledger_run_ns(reading->jobs->collection->ledger, account->key.worker);
        total_ns += MAX(run_ns, times->since_run_ns) - times->since_run_ns;
    }
    Figure gain_ns = take_gain(&account->recorded_ns, total_ns, G_MAXINT64);
    if (!gain_ns && !times->since_run_ns)
        g_array_append_val(reading->idle, account->key);
    if (gain_ns && reading->func && account->client != HOST_TENANT)
        reading->func(reading->indirect, &(IndirectWork){ account->client, account->key.kind,
                                                          account->key.worker, gain_ns });
}

void jobs_take(Jobs *jobs, JobFunc *func, Indirect *indirect)
{
    const struct bpf_map *map = jobs->bpf->maps.job_times;
    g_autoptr(GArray) idle = g_array_new(false, false, sizeof(JobKey));
    map_read(map, read_job, &(Reading){ jobs, func, indirect, idle });
    for (unsigned i = 0; i < idle->len; i++) {
        const JobKey *key = &g_array_index(idle, JobKey, i);
        bpf_map__delete_elem(map, key, sizeof *key, 0);
        g_hash_table_remove(jobs->accounts, key);
    }
    take_lost_count(jobs->collection->writer, "indirect_work_lost", &jobs->bpf->bss->lost_jobs);
}
