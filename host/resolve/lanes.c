#include "host/resolve/lanes.h"

#include "host/resolve/code_files.h"
#include "host/resolve/kernel_names.h"
#include "host/resolve/user_names.h"

#include <signal.h>

enum {
    MAX_THREADS = 32,
    HELD_UP_MS = 250, // for each thread that there is
    GIVE_UP_SECONDS = 20,
    GIVE_UP_OFFLINE_SECONDS = 600,
    SPARE_THREAD_SECONDS = 10,
    MAX_WAITING_FRAMES = 100000,
    MAX_WAITING_UNWINDS = 8192,
    MAX_WAITING_UNWINDS_IF_HUNG = 256,
    HUNG_SECONDS = 5,
};

typedef struct {
    RowId tenant;
    // These belong to the thread that runs the lane.
    UserNames *user;
    KernelNames *kernel;

    GPtrArray *frames;
    GPtrArray *unwinds;
    bool is_naming_due;
    bool has_unnamed;
    bool is_busy;       // in the queue, or running
    bool was_missed;    // a turn came while it was running
    int64_t started_us; // of the round that runs; else 0
    int64_t ended_us;
    GQueue *list; // the one that has its link
    GList link;
} Lane;

struct Lanes {
    Naming *naming;
    GMutex lock; // for all that follows, and for the lanes
    GCond has_work;
    GCond has_ended; // a round or a thread
    GHashTable *by_tenant;
    GQueue awake;   // the lanes that a turn must look at
    GQueue resting; // the others, which have no work, longest at rest first
    GQueue queue;
    GPtrArray *running;
    unsigned threads;
    Turn turn;
    bool is_closing;
};

static void give_lane_arrays(Lane *lane)
{
    lane->frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_job_free);
    lane->unwinds = g_ptr_array_new_with_free_func((GDestroyNotify)unwind_job_unref);
}

static void lane_free(void *data)
{
    Lane *lane = data;
    g_clear_pointer(&lane->user, user_names_free);
    g_clear_pointer(&lane->kernel, kernel_names_free);
    g_ptr_array_unref(lane->frames);
    g_ptr_array_unref(lane->unwinds);
    g_free(lane);
}

Lanes *lanes_new(Naming *naming)
{
    Lanes *lanes = g_atomic_rc_box_new0(Lanes);
    lanes->naming = g_atomic_rc_box_acquire(naming);
    g_mutex_init(&lanes->lock);
    g_cond_init(&lanes->has_work);
    g_cond_init(&lanes->has_ended);
    lanes->by_tenant = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, lane_free);
    lanes->running = g_ptr_array_new();
    return lanes;
}

static void clear_lanes(void *data)
{
    Lanes *lanes = data;
    g_queue_clear(&lanes->queue);
    g_ptr_array_unref(lanes->running);
    g_hash_table_unref(lanes->by_tenant);
    g_cond_clear(&lanes->has_work);
    g_cond_clear(&lanes->has_ended);
    g_mutex_clear(&lanes->lock);
    naming_unref(lanes->naming);
}

void lanes_free(Lanes *lanes)
{
    lanes_stop(lanes);
    g_atomic_rc_box_release_full(lanes, clear_lanes);
}

void lanes_stop(Lanes *lanes)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lanes->lock);
    lanes->is_closing = true;
    g_cond_broadcast(&lanes->has_work);
    while (lanes->threads > lanes->running->len)
        g_cond_wait(&lanes->has_ended, &lanes->lock);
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

static bool has_run_for(const Lane *lane, int64_t span_us)
{
    return lane->started_us && g_get_monotonic_time() - lane->started_us > span_us;
}

bool lanes_add_frame(Lanes *lanes, RowId tenant, FrameJob *job)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lanes->lock);
    Lane *lane = wake_lane(lanes, tenant);
    if (lane->frames->len >= MAX_WAITING_FRAMES && !lanes->naming->is_offline)
        return false;
    g_ptr_array_add(lane->frames, job);
    return true;
}

bool lanes_add_unwind(Lanes *lanes, RowId tenant, UnwindJob *job)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lanes->lock);
    Lane *lane = wake_lane(lanes, tenant);
    bool is_hung = has_run_for(lane, HUNG_SECONDS * G_TIME_SPAN_SECOND);
    if (lane->unwinds->len >= (is_hung ? MAX_WAITING_UNWINDS_IF_HUNG : MAX_WAITING_UNWINDS))
        return false;
    g_ptr_array_add(lane->unwinds, job);
    return true;
}

static bool run_round(Lane *lane, const Round *round)
{
    if (lane->tenant == KERNEL_LANE) {
        lane->kernel = lane->kernel ?: kernel_names_new();
        return kernel_names_run(lane->kernel, round);
    }
    lane->user = lane->user ?: user_names_new(round->naming, lane->tenant);
    return user_names_run(lane->user, round);
}

static bool has_work(const Lane *lane)
{
    return lane->frames->len || lane->unwinds->len || (lane->is_naming_due && lane->has_unnamed);
}

static void put_to_rest(Lanes *lanes, Lane *lane)
{
    if (lane->user || lane->kernel) {
        move_lane(lane, lane->user ? &lanes->resting : NULL);
    } else {
        move_lane(lane, NULL);
        g_hash_table_remove(lanes->by_tenant, &lane->tenant);
    }
}

// Called with the lock, which it lets go of while it works.
static void run_lane(Lanes *lanes, Lane *lane, Symbolizer *symbolizer)
{
    bool is_idle = !has_work(lane) && !lane->has_unnamed;
    Round round = { lanes->naming,
                    symbolizer,
                    lane->frames,
                    lane->unwinds,
                    lanes->turn.records_until_ns,
                    lanes->turn.epoch,
                    lane->is_naming_due };
    give_lane_arrays(lane);
    lane->is_naming_due = false;
    lane->started_us = g_get_monotonic_time();
    g_ptr_array_add(lanes->running, lane);
    g_mutex_unlock(&lanes->lock);

    bool has_unnamed = !is_idle && run_round(lane, &round);
    if (is_idle)
        g_clear_pointer(&lane->user, user_names_free);
    g_ptr_array_unref(round.frames);
    g_ptr_array_unref(round.unwinds);

    g_mutex_lock(&lanes->lock);
    g_ptr_array_remove_fast(lanes->running, lane);
    lane->has_unnamed = has_unnamed;
    lane->started_us = 0;
    lane->ended_us = g_get_monotonic_time();
    lane->is_busy = lane->was_missed && has_work(lane);
    lane->was_missed = false;
    if (lane->is_busy)
        g_queue_push_tail(&lanes->queue, lane);
    else if (!has_unnamed && !has_work(lane))
        put_to_rest(lanes, lane);
    g_cond_broadcast(&lanes->has_ended);
}

// NULL when the thread should end.
static Lane *await_lane(Lanes *lanes)
{
    while (!lanes->is_closing && g_queue_is_empty(&lanes->queue)) {
        int64_t end_us = g_get_monotonic_time() + SPARE_THREAD_SECONDS * G_TIME_SPAN_SECOND;
        if (!g_cond_wait_until(&lanes->has_work, &lanes->lock, end_us) &&
            lanes->threads > lanes->running->len + 1)
            return NULL;
    }
    return lanes->is_closing ? NULL : g_queue_pop_head(&lanes->queue);
}

static void *serve_lanes(void *data)
{
    Lanes *lanes = data;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    Symbolizer *symbolizer = symbolizer_new(lanes->naming->debug_dirs);

    g_mutex_lock(&lanes->lock);
    for (Lane *lane; (lane = await_lane(lanes));)
        run_lane(lanes, lane, symbolizer);
    g_mutex_unlock(&lanes->lock);
    symbolizer_free(symbolizer);

    g_mutex_lock(&lanes->lock);
    lanes->threads--;
    g_cond_broadcast(&lanes->has_ended);
    g_mutex_unlock(&lanes->lock);
    g_atomic_rc_box_release_full(lanes, clear_lanes);
    return NULL;
}

static unsigned count_running_for(const Lanes *lanes, int64_t span_us)
{
    unsigned count = 0;
    for (unsigned i = 0; i < lanes->running->len; i++)
        count += has_run_for(lanes->running->pdata[i], span_us);
    return count;
}

static void wake_threads(Lanes *lanes)
{
    if (g_queue_is_empty(&lanes->queue))
        return;
    g_cond_signal(&lanes->has_work);
    int64_t held_up_us = MIN(lanes->threads, 4) * HELD_UP_MS * G_TIME_SPAN_MILLISECOND;
    if (lanes->threads == MAX_THREADS || count_running_for(lanes, held_up_us) < lanes->threads)
        return;
    GThread *thread = g_thread_try_new("names", serve_lanes, g_atomic_rc_box_acquire(lanes), NULL);
    if (thread) {
        lanes->threads++;
        g_thread_unref(thread);
    } else {
        g_atomic_rc_box_release(lanes);
    }
}

static void queue_lane(Lanes *lanes, Lane *lane)
{
    lane->is_busy = true;
    g_queue_push_tail(&lanes->queue, lane);
}

// A lane that has rested for long gets one more round, to let go of its files.
static void queue_expired_lanes(Lanes *lanes)
{
    int64_t oldest_us = g_get_monotonic_time() - CODE_FILE_IDLE_SECONDS * G_TIME_SPAN_SECOND;
    for (Lane *lane; (lane = g_queue_peek_head(&lanes->resting)) && lane->ended_us < oldest_us;) {
        move_lane(lane, &lanes->awake);
        queue_lane(lanes, lane);
    }
}

static void queue_lanes(Lanes *lanes, Turn turn)
{
    lanes->turn = turn;
    for (const GList *link = lanes->awake.head; link; link = link->next) {
        Lane *lane = link->data;
        lane->is_naming_due |= turn.is_naming_due;
        lane->was_missed = lane->started_us != 0;
        if (!lane->is_busy && has_work(lane))
            queue_lane(lanes, lane);
    }
    if (turn.is_naming_due)
        queue_expired_lanes(lanes);
    wake_threads(lanes);
}

void lanes_start(Lanes *lanes, Turn turn)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lanes->lock);
    queue_lanes(lanes, turn);
}

unsigned lanes_run(Lanes *lanes, Turn turn)
{
    int64_t give_up_us = (lanes->naming->is_offline ? GIVE_UP_OFFLINE_SECONDS : GIVE_UP_SECONDS) *
                         G_TIME_SPAN_SECOND;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lanes->lock);
    for (queue_lanes(lanes, turn);; wake_threads(lanes)) {
        unsigned hung = count_running_for(lanes, give_up_us);
        if (hung == lanes->threads || (hung == lanes->running->len && !lanes->queue.length))
            return hung + lanes->queue.length;
        g_cond_wait_until(&lanes->has_ended, &lanes->lock,
                          g_get_monotonic_time() + HELD_UP_MS * G_TIME_SPAN_MILLISECOND);
    }
}
