#include "host/resolve/tenant_queues.h"

#include "base/worker.h"
#include "host/resolve/code_files.h"
#include "host/resolve/kernel_symbols.h"
#include "host/resolve/user_symbols.h"

enum {
    GIVE_UP_SECONDS = 20,
    GIVE_UP_OFFLINE_SECONDS = 600,
    MAX_WAITING_FRAMES = 100000,
    MAX_WAITING_UNWINDS = 32768,
    MAX_WAITING_UNWINDS_IF_HUNG = 256,
    BEHIND_SECONDS = 1,
    HUNG_SECONDS = 5,
};

// What a tenant's jobs have learned of its files. Only the worker's thread looks inside.
typedef struct {
    UserSymbols *user;
    KernelSymbols *kernel;
    bool has_unnamed;
} Namers;

typedef struct {
    RowId tenant;
    Namers namers;
    Batch batch;
    bool is_last; // it only lets go of the tenant's files
} QueueJob;

typedef struct {
    RowId tenant;
    Namers namers; // lent to the job, while there is one
    GPtrArray *frames;
    GPtrArray *unwinds;
    bool is_naming_due;
    bool is_busy;
    bool was_missed;  // a dispatch came while it was busy
    int64_t since_us; // when it last became busy, or stopped being so
    GQueue *list;     // the one that has its link
    GList link;
} TenantQueue;

struct TenantQueues {
    Naming *naming;
    Worker *worker; // of QueueJob, by tenant
    GHashTable *by_tenant;
    GQueue awake;   // the queues that a dispatch must look at
    GQueue resting; // the others, which have no work, longest at rest first
    Dispatch dispatch;
    bool has_started;
    unsigned hung; // how many the last run gave up on
};

static void namers_clear(Namers *namers)
{
    g_clear_pointer(&namers->user, user_symbols_free);
    g_clear_pointer(&namers->kernel, kernel_symbols_free);
}

static void job_free(void *data)
{
    QueueJob *job = data;
    namers_clear(&job->namers);
    naming_unref(job->batch.naming);
    g_clear_pointer(&job->batch.frames, g_ptr_array_unref);
    g_clear_pointer(&job->batch.unwinds, g_ptr_array_unref);
    g_free(job);
}

static void run_job(void *data)
{
    void **symbolizer = worker_thread_data();
    QueueJob *job = data;
    Namers *namers = &job->namers;
    Batch *batch = &job->batch;
    batch->symbolizer = *symbolizer = *symbolizer ?: symbolizer_new(batch->naming->debug_dirs);
    if (job->is_last) {
        namers_clear(namers);
    } else if (job->tenant == KERNEL_QUEUE) {
        namers->kernel = namers->kernel ?: kernel_symbols_new();
        namers->has_unnamed = kernel_symbols_run(namers->kernel, batch);
    } else {
        namers->user = namers->user ?: user_symbols_new(batch->naming, job->tenant);
        namers->has_unnamed = user_symbols_run(namers->user, batch);
    }
    // Closing a tenant's file can block too.
    g_clear_pointer(&batch->frames, g_ptr_array_unref);
    g_clear_pointer(&batch->unwinds, g_ptr_array_unref);
}

static void renew_arrays(TenantQueue *queue)
{
    queue->frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_job_free);
    queue->unwinds = g_ptr_array_new_with_free_func((GDestroyNotify)unwind_job_unref);
}

static void queue_free(void *data)
{
    TenantQueue *queue = data;
    namers_clear(&queue->namers);
    g_ptr_array_unref(queue->frames);
    g_ptr_array_unref(queue->unwinds);
    g_free(queue);
}

// LIST may be NULL.
static void move_queue(TenantQueue *queue, GQueue *list)
{
    if (queue->list)
        g_queue_unlink(queue->list, &queue->link);
    if (list)
        g_queue_push_tail_link(list, &queue->link);
    queue->list = list;
}

static bool has_work(const TenantQueue *queue)
{
    return queue->frames->len || queue->unwinds->len ||
           (queue->is_naming_due && queue->namers.has_unnamed);
}

static void start_job(TenantQueues *queues, TenantQueue *queue)
{
    QueueJob job = {
        .tenant = queue->tenant,
        .namers = queue->namers,
        .batch = { .naming = g_atomic_rc_box_acquire(queues->naming),
                   .frames = queue->frames,
                   .unwinds = queue->unwinds,
                   .records_until_ns = queues->dispatch.records_until_ns,
                   .epoch = queues->dispatch.epoch,
                   .is_naming_due = queue->is_naming_due },
        .is_last = !has_work(queue),
    };
    worker_add(queues->worker, queue->tenant, g_memdup2(&job, sizeof job));
    renew_arrays(queue);
    queue->namers = (Namers){ 0 };
    queue->is_naming_due = queue->was_missed = false;
    queue->is_busy = true;
    queue->since_us = g_get_monotonic_time();
}

static void finish_job(void *data, void *owner)
{
    TenantQueues *queues = owner;
    QueueJob *job = data;
    TenantQueue *queue = g_hash_table_lookup(queues->by_tenant, &job->tenant);
    queue->namers = job->namers;
    job->namers = (Namers){ 0 };
    queue->is_busy = false;
    queue->since_us = g_get_monotonic_time();
    if (queue->was_missed && has_work(queue))
        start_job(queues, queue);
    if (queue->is_busy || queue->namers.has_unnamed || has_work(queue))
        return;
    move_queue(queue, queue->namers.user ? &queues->resting : NULL);
    if (!queue->namers.user && !queue->namers.kernel)
        g_hash_table_remove(queues->by_tenant, &queue->tenant);
}

static const WorkerType naming_worker = {
    .name = "names",
    .threads = 1,
    .run = run_job,
    .finish = finish_job,
    .free_job = job_free,
    .free_thread_data = (GDestroyNotify)symbolizer_free,
};

TenantQueues *tenant_queues_new(Naming *naming)
{
    TenantQueues *queues = g_new0(TenantQueues, 1);
    queues->naming = naming;
    queues->worker = worker_new(&naming_worker, queues);
    queues->by_tenant = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, queue_free);
    return queues;
}

void tenant_queues_stop(TenantQueues *queues)
{
    g_clear_pointer(&queues->worker, worker_free);
}

void tenant_queues_free(TenantQueues *queues)
{
    tenant_queues_stop(queues);
    g_hash_table_unref(queues->by_tenant);
    g_free(queues);
}

static TenantQueue *get_awake_queue(TenantQueues *queues, RowId tenant)
{
    TenantQueue *queue = g_hash_table_lookup(queues->by_tenant, &tenant);
    if (!queue) {
        queue = g_new(TenantQueue, 1);
        *queue = (TenantQueue){ .tenant = tenant, .link.data = queue };
        renew_arrays(queue);
        g_hash_table_insert(queues->by_tenant, &queue->tenant, queue);
    }
    move_queue(queue, &queues->awake);
    return queue;
}

static bool is_older(const TenantQueue *queue, int seconds)
{
    return g_get_monotonic_time() - queue->since_us > seconds * G_TIME_SPAN_SECOND;
}

bool tenant_queues_add_frame(TenantQueues *queues, RowId tenant, FrameJob *job)
{
    TenantQueue *queue = get_awake_queue(queues, tenant);
    if (queue->frames->len >= MAX_WAITING_FRAMES && !queues->naming->is_offline)
        return false;
    g_ptr_array_add(queue->frames, job);
    return true;
}

bool tenant_queues_add_unwind(TenantQueues *queues, RowId tenant, UnwindJob *job)
{
    TenantQueue *queue = get_awake_queue(queues, tenant);
    bool is_hung = queue->is_busy && is_older(queue, HUNG_SECONDS);
    if (queue->unwinds->len >= (is_hung ? MAX_WAITING_UNWINDS_IF_HUNG : MAX_WAITING_UNWINDS))
        return false;
    g_ptr_array_add(queue->unwinds, job);
    return true;
}

bool tenant_queues_is_behind(const TenantQueues *queues, RowId tenant)
{
    const TenantQueue *queue = g_hash_table_lookup(queues->by_tenant, &tenant);
    return queue && queue->is_busy && is_older(queue, BEHIND_SECONDS);
}

void tenant_queues_wait(TenantQueues *queues, int64_t timeout_us)
{
    worker_finish(queues->worker, timeout_us);
}

void tenant_queues_start(TenantQueues *queues, Dispatch dispatch)
{
    if (!queues->has_started)
        naming_count_spare_descriptors(queues->naming);
    queues->has_started = true;
    queues->dispatch = dispatch;
    worker_finish(queues->worker, 0);
    for (const GList *link = queues->awake.head; link; link = link->next) {
        TenantQueue *queue = link->data;
        queue->is_naming_due |= dispatch.is_naming_due;
        queue->was_missed = queue->is_busy;
        if (!queue->is_busy && has_work(queue))
            start_job(queues, queue);
    }
    // A queue that has rested for long gets one more job, to let go of its files.
    for (TenantQueue *queue; dispatch.is_naming_due &&
                             (queue = g_queue_peek_head(&queues->resting)) &&
                             is_older(queue, CODE_FILE_IDLE_SECONDS);) {
        move_queue(queue, &queues->awake);
        start_job(queues, queue);
    }
}

unsigned tenant_queues_run(TenantQueues *queues, Dispatch dispatch)
{
    tenant_queues_start(queues, dispatch);
    int seconds = queues->naming->is_offline ? GIVE_UP_OFFLINE_SECONDS : GIVE_UP_SECONDS;
    if (!queues->hung)
        return queues->hung = worker_drain(queues->worker, seconds * G_TIME_SPAN_SECOND);
    // Those are not waited for a second time.
    int64_t end_us = g_get_monotonic_time() + seconds * G_TIME_SPAN_SECOND;
    unsigned left;
    do
        left = worker_finish(queues->worker, G_TIME_SPAN_SECOND / 10);
    while (left > queues->hung && g_get_monotonic_time() < end_us);
    return queues->hung = left;
}
