#include "host/resolve/tenant_queues.h"

#include "base/worker.h"
#include "host/resolve/code_files.h"
#include "host/resolve/kernel_symbols.h"
#include "host/resolve/user_symbols.h"

enum {
    GIVE_UP_SECONDS = 20,
    GIVE_UP_OFFLINE_SECONDS = 600,
    MAX_WAITING_FRAMES = 100000,
    MAX_WAITING_UNWINDS = 8192,
    MAX_WAITING_UNWINDS_IF_HUNG = 256,
    HUNG_SECONDS = 5,
};

// What a tenant's jobs have learned of its files. Only the worker's thread looks inside.
typedef struct {
    UserNames *user;
    KernelNames *kernel;
    bool has_unnamed;
} Namers;

typedef struct {
    RowId tenant;
    Namers namers;
    Round round;
    bool is_last; // it only lets go of the tenant's files
} LaneJob;

typedef struct {
    RowId tenant;
    Namers namers; // lent to the job, while there is one
    GPtrArray *frames;
    GPtrArray *unwinds;
    bool is_naming_due;
    bool is_busy;
    bool was_missed;  // a turn came while it was busy
    int64_t since_us; // when it last became busy, or stopped being so
    GQueue *list;     // the one that has its link
    GList link;
} Lane;

struct Lanes {
    Naming *naming;
    Worker *worker; // of LaneJob, by tenant
    GHashTable *by_tenant;
    GQueue awake;   // the lanes that a turn must look at
    GQueue resting; // the others, which have no work, longest at rest first
    Turn turn;
};

static void namers_clear(Namers *namers)
{
    g_clear_pointer(&namers->user, user_names_free);
    g_clear_pointer(&namers->kernel, kernel_names_free);
}

static void job_free(void *data)
{
    LaneJob *job = data;
    namers_clear(&job->namers);
    naming_unref(job->round.naming);
    g_clear_pointer(&job->round.frames, g_ptr_array_unref);
    g_clear_pointer(&job->round.unwinds, g_ptr_array_unref);
    g_free(job);
}

static void run_job(void *data)
{
    void **symbolizer = worker_thread_data();
    LaneJob *job = data;
    Namers *namers = &job->namers;
    Round *round = &job->round;
    round->symbolizer = *symbolizer = *symbolizer ?: symbolizer_new(round->naming->debug_dirs);
    if (job->is_last) {
        namers_clear(namers);
    } else if (job->tenant == KERNEL_LANE) {
        namers->kernel = namers->kernel ?: kernel_names_new();
        namers->has_unnamed = kernel_names_run(namers->kernel, round);
    } else {
        namers->user = namers->user ?: user_names_new(round->naming, job->tenant);
        namers->has_unnamed = user_names_run(namers->user, round);
    }
    // Closing a tenant's file can block too.
    g_clear_pointer(&round->frames, g_ptr_array_unref);
    g_clear_pointer(&round->unwinds, g_ptr_array_unref);
}

static void give_lane_arrays(Lane *lane)
{
    lane->frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_job_free);
    lane->unwinds = g_ptr_array_new_with_free_func((GDestroyNotify)unwind_job_unref);
}

static void lane_free(void *data)
{
    Lane *lane = data;
    namers_clear(&lane->namers);
    g_ptr_array_unref(lane->frames);
    g_ptr_array_unref(lane->unwinds);
    g_free(lane);
}

// LIST may be NULL.
static void move_lane(Lane *lane, GQueue *list)
{
    if (lane->list)
        g_queue_unlink(lane->list, &lane->link);
    if (list)
        g_queue_push_tail_link(list, &lane->link);
    lane->list = list;
}

static bool has_work(const Lane *lane)
{
    return lane->frames->len || lane->unwinds->len ||
           (lane->is_naming_due && lane->namers.has_unnamed);
}

static void start_job(Lanes *lanes, Lane *lane)
{
    LaneJob job = {
        .tenant = lane->tenant,
        .namers = lane->namers,
        .round = { .naming = g_atomic_rc_box_acquire(lanes->naming),
                   .frames = lane->frames,
                   .unwinds = lane->unwinds,
                   .records_until_ns = lanes->turn.records_until_ns,
                   .epoch = lanes->turn.epoch,
                   .is_naming_due = lane->is_naming_due },
        .is_last = !has_work(lane),
    };
    worker_add(lanes->worker, lane->tenant, g_memdup2(&job, sizeof job));
    give_lane_arrays(lane);
    lane->namers = (Namers){ 0 };
    lane->is_naming_due = lane->was_missed = false;
    lane->is_busy = true;
    lane->since_us = g_get_monotonic_time();
}

static void finish_job(void *data, void *owner)
{
    Lanes *lanes = owner;
    LaneJob *job = data;
    Lane *lane = g_hash_table_lookup(lanes->by_tenant, &job->tenant);
    lane->namers = job->namers;
    job->namers = (Namers){ 0 };
    lane->is_busy = false;
    lane->since_us = g_get_monotonic_time();
    if (lane->was_missed && has_work(lane))
        start_job(lanes, lane);
    if (lane->is_busy || lane->namers.has_unnamed || has_work(lane))
        return;
    move_lane(lane, lane->namers.user ? &lanes->resting : NULL);
    if (!lane->namers.user && !lane->namers.kernel)
        g_hash_table_remove(lanes->by_tenant, &lane->tenant);
}

static const WorkerType naming_worker = {
    .name = "names",
    .threads = 1,
    .run = run_job,
    .finish = finish_job,
    .free_job = job_free,
    .free_thread_data = (GDestroyNotify)symbolizer_free,
};

Lanes *lanes_new(Naming *naming)
{
    Lanes *lanes = g_new0(Lanes, 1);
    lanes->naming = naming;
    lanes->worker = worker_new(&naming_worker, lanes);
    lanes->by_tenant = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, lane_free);
    return lanes;
}

void lanes_stop(Lanes *lanes)
{
    g_clear_pointer(&lanes->worker, worker_free);
}

void lanes_free(Lanes *lanes)
{
    lanes_stop(lanes);
    g_hash_table_unref(lanes->by_tenant);
    g_free(lanes);
}

static Lane *wake_lane(Lanes *lanes, RowId tenant)
{
    Lane *lane = g_hash_table_lookup(lanes->by_tenant, &tenant);
    if (!lane) {
        lane = g_new(Lane, 1);
        *lane = (Lane){ .tenant = tenant, .link.data = lane };
        give_lane_arrays(lane);
        g_hash_table_insert(lanes->by_tenant, &lane->tenant, lane);
    }
    move_lane(lane, &lanes->awake);
    return lane;
}

static bool is_older(const Lane *lane, int seconds)
{
    return g_get_monotonic_time() - lane->since_us > seconds * G_TIME_SPAN_SECOND;
}

bool lanes_add_frame(Lanes *lanes, RowId tenant, FrameJob *job)
{
    Lane *lane = wake_lane(lanes, tenant);
    if (lane->frames->len >= MAX_WAITING_FRAMES && !lanes->naming->is_offline)
        return false;
    g_ptr_array_add(lane->frames, job);
    return true;
}

bool lanes_add_unwind(Lanes *lanes, RowId tenant, UnwindJob *job)
{
    Lane *lane = wake_lane(lanes, tenant);
    bool is_hung = lane->is_busy && is_older(lane, HUNG_SECONDS);
    if (lane->unwinds->len >= (is_hung ? MAX_WAITING_UNWINDS_IF_HUNG : MAX_WAITING_UNWINDS))
        return false;
    g_ptr_array_add(lane->unwinds, job);
    return true;
}

void lanes_start(Lanes *lanes, Turn turn)
{
    lanes->turn = turn;
    worker_finish(lanes->worker, 0);
    for (const GList *link = lanes->awake.head; link; link = link->next) {
        Lane *lane = link->data;
        lane->is_naming_due |= turn.is_naming_due;
        lane->was_missed = lane->is_busy;
        if (!lane->is_busy && has_work(lane))
            start_job(lanes, lane);
    }
    // A lane that has rested for long gets one more job, to let go of its files.
    for (Lane *lane; turn.is_naming_due && (lane = g_queue_peek_head(&lanes->resting)) &&
                     is_older(lane, CODE_FILE_IDLE_SECONDS);) {
        move_lane(lane, &lanes->awake);
        start_job(lanes, lane);
    }
}

unsigned lanes_run(Lanes *lanes, Turn turn)
{
    lanes_start(lanes, turn);
    int seconds = lanes->naming->is_offline ? GIVE_UP_OFFLINE_SECONDS : GIVE_UP_SECONDS;
    return worker_drain(lanes->worker, seconds * G_TIME_SPAN_SECOND);
}
