#include "host/collect/ledger/lock_holders.h"

#include "base/worker.h"

#include <sys/uio.h>

struct LockHolders {
    Probe *probe;
    Worker *worker;     // by process, since a read of its memory may wait for its mmap lock or swap
    GHashTable *sleeps; // by process: an array of SleepSample
};

typedef struct {
    Slot waiter;
    pid_t tid;
    uint64_t lock;
    uint32_t owner;
} OwnerRead;

static void read_owner(void *data)
{
    OwnerRead *job = data;
    struct iovec to = { &job->owner, sizeof(job->owner) };
    struct iovec from = { (void *)(uintptr_t)(job->lock + MUTEX_OWNER_OFFSET), sizeof(job->owner) };
    if (process_vm_readv(job->tid, &to, 1, &from, 1, 0) != sizeof(job->owner))
        job->owner = 0;
}

static void mark_owner(void *data, void *probe)
{
    const OwnerRead *job = data;
    const LiveThread *live = &((const Probe *)probe)->threads[job->waiter];
    if (live->identity.tid == (uint32_t)job->tid && !live->thread.schedule.sequence)
        probe_name_holder(probe, job->waiter, job->owner);
}

LockHolders *lock_holders_new(Probe *probe)
{
    static const WorkerType type = { "lock-owners", 1,      read_owner,
                                     mark_owner,    g_free, .is_urgent = true };
    LockHolders *holders = g_new(LockHolders, 1);
    *holders =
        (LockHolders){ probe, worker_new(&type, probe),
                       g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref) };
    return holders;
}

void lock_holders_free(LockHolders *holders)
{
    worker_free(holders->worker);
    g_hash_table_unref(holders->sleeps);
    g_free(holders);
}

void lock_holders_read_owner(LockHolders *holders, Slot waiter)
{
    const LiveThread *live = &holders->probe->threads[waiter];
    OwnerRead job = { waiter, (pid_t)live->identity.tid, live->sleep.awaited_lock };
    worker_add(holders->worker, live->identity.pid, g_memdup2(&job, sizeof(job)));
}

static void *process_key(const LockHolders *holders, const SleepSample *sample)
{
    return GUINT_TO_POINTER(holders->probe->threads[sample->slot].identity.pid);
}

void lock_holders_take(LockHolders *holders, const GArray *samples, uint64_t time_ns)
{
    g_hash_table_remove_all(holders->sleeps);
    for (unsigned i = 0; i < samples->len; i++) {
        const SleepSample *sample = &g_array_index(samples, SleepSample, i);
        if (!sample->sleep.held_lock || sample->end_ns > time_ns)
            continue;
        GArray *sleeps = g_hash_table_lookup(holders->sleeps, process_key(holders, sample));
        if (!sleeps) {
            sleeps = g_array_new(false, false, sizeof(SleepSample));
            g_hash_table_insert(holders->sleeps, process_key(holders, sample), sleeps);
        }
        g_array_append_vals(sleeps, sample, 1);
    }
}

const SleepSample *lock_holders_find(const LockHolders *holders, const SleepSample *wait,
                                     uint64_t from_ns)
{
    const GArray *sleeps = g_hash_table_lookup(holders->sleeps, process_key(holders, wait));
    const SleepSample *longest = NULL;
    uint64_t longest_ns = 0, asleep_ns = 0;
    from_ns = greater(from_ns, wait->start_ns);
    for (unsigned i = 0; sleeps && i < sleeps->len; i++) {
        const SleepSample *sample = &g_array_index(sleeps, SleepSample, i);
        if (sample->sleep.held_lock != wait->sleep.awaited_lock)
            continue;
        uint64_t weight_ns = sleep_sample_weight_ns(sample, from_ns, wait->end_ns);
        asleep_ns += weight_ns;
        if (weight_ns > longest_ns) {
            longest = sample;
            longest_ns = weight_ns;
        }
    }
    return 2 * asleep_ns >= excess(wait->end_ns, from_ns) ? longest : NULL;
}
