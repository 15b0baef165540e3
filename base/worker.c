#include "base/worker.h"

#include <signal.h>

enum {
    MAX_THREADS = 32,
    HELD_UP_MS = 250, // for each thread that runs, up to four: a hard job is not a hung one
    KEPT_THREADS = 2,
    SPARE_THREAD_SECONDS = 10,
};

typedef struct {
    int64_t key;
    GQueue jobs; // the first is running, or the next to
    int64_t started_us;
} KeyQueue;

struct Worker {
    const WorkerType *type;
    void *data;
    GSource *source; // of an urgent worker
    unsigned unfinished;

    GMutex lock;     // for all that follows
    GCond has_ended; // a job or a thread
    GHashTable *by_key;
    GQueue ready;   // of KeyQueue
    GQueue running; // of KeyQueue, in the order in which they started
    GQueue done;    // of jobs
    GQueue idle;    // of threads. The last to have run goes first, since its caches are warm
    unsigned threads;
    const GCond *watcher; // the idle thread that will wake by itself if the others are held up
    unsigned leaving;     // threads that no longer count, but have yet to clean up
    int64_t progress_us;  // when a job last started or ended
    bool is_closing;
};

static _Thread_local GCond has_work; // its address stands for the thread
static _Thread_local void *thread_data;

void **worker_thread_data(void)
{
    return &thread_data;
}

static void clear_worker(void *data)
{
    Worker *worker = data;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, worker->by_key);
    for (KeyQueue *queue; g_hash_table_iter_next(&iterator, NULL, (void **)&queue);)
        g_queue_clear_full(&queue->jobs, worker->type->free_job);
    g_hash_table_unref(worker->by_key);
    g_queue_clear(&worker->ready);
    g_queue_clear_full(&worker->done, worker->type->free_job);
    g_cond_clear(&worker->has_ended);
    g_mutex_clear(&worker->lock);
}

// When the thread may start a job, as things stand.
static int64_t find_start_us(const Worker *worker, const GCond *thread)
{
    if (!worker->ready.length || worker->idle.head->data != thread)
        return INT64_MAX;
    if (worker->running.length < worker->type->threads)
        return 0;
    const KeyQueue *newest = worker->running.tail->data;
    return newest->started_us +
           MIN(worker->running.length, 4) * HELD_UP_MS * G_TIME_SPAN_MILLISECOND;
}

// NULL when the thread should end.
static KeyQueue *await_job(Worker *worker, GCond *thread)
{
    int64_t spare_us = g_get_monotonic_time() + SPARE_THREAD_SECONDS * G_TIME_SPAN_SECOND;
    KeyQueue *queue = NULL;
    while (!worker->is_closing) {
        int64_t start_us = find_start_us(worker, thread), now_us = g_get_monotonic_time();
        bool is_spare =
            !worker->type->keeps_threads && g_queue_index(&worker->idle, thread) >= KEPT_THREADS;
        if (start_us <= now_us)
            queue = g_queue_pop_head(&worker->ready);
        if (queue || (is_spare && spare_us <= now_us))
            break;
        if (start_us != INT64_MAX)
            worker->watcher = thread;
        g_cond_wait_until(thread, &worker->lock, is_spare ? spare_us : start_us);
        if (worker->watcher == thread)
            worker->watcher = NULL;
    }
    g_queue_remove(&worker->idle, thread);
    return queue;
}

static void *serve(void *data);

// Some thread is always idle while jobs wait, to notice when the others are held up.
static void wake_threads(Worker *worker)
{
    if (!worker->ready.length)
        return;
    // Only the first idle thread may take a job, so no other will do as the watcher.
    GCond *first = g_queue_peek_head(&worker->idle);
    if (first && (worker->watcher != first || worker->running.length < worker->type->threads))
        g_cond_signal(first);
    if (worker->threads > worker->running.length || worker->threads == MAX_THREADS)
        return;
    GThread *thread =
        g_thread_try_new(worker->type->name, serve, g_atomic_rc_box_acquire(worker), NULL);
    if (thread) {
        worker->threads++;
        g_thread_unref(thread);
    } else {
        g_atomic_rc_box_release(worker);
    }
}

// Called with the lock, which it lets go of while the job runs.
static void run_job(Worker *worker, KeyQueue *queue)
{
    void *job = g_queue_peek_head(&queue->jobs);
    g_queue_push_tail(&worker->running, queue);
    worker->progress_us = queue->started_us = g_get_monotonic_time();
    wake_threads(worker);
    g_mutex_unlock(&worker->lock);
    worker->type->run(job);
    g_mutex_lock(&worker->lock);
    g_queue_remove(&worker->running, queue);
    worker->progress_us = g_get_monotonic_time();

    g_queue_push_tail(&worker->done, g_queue_pop_head(&queue->jobs));
    if (queue->jobs.length)
        g_queue_push_tail(&worker->ready, queue);
    else
        g_hash_table_remove(worker->by_key, &queue->key);
    if (worker->source)
        g_source_set_ready_time(worker->source, 0);
    g_cond_broadcast(&worker->has_ended);
}

static void *serve(void *data)
{
    Worker *worker = data;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);

    g_mutex_lock(&worker->lock);
    g_queue_push_tail(&worker->idle, &has_work);
    for (KeyQueue *queue; (queue = await_job(worker, &has_work));) {
        run_job(worker, queue);
        g_queue_push_head(&worker->idle, &has_work);
        if (!worker->type->keeps_threads && worker->idle.length > KEPT_THREADS)
            g_cond_signal(g_queue_peek_nth(&worker->idle, KEPT_THREADS)); // it is now spare
    }
    worker->threads--;
    worker->leaving++;
    g_mutex_unlock(&worker->lock);
    if (thread_data)
        worker->type->free_thread_data(thread_data);

    g_mutex_lock(&worker->lock);
    worker->leaving--;
    g_cond_broadcast(&worker->has_ended);
    g_mutex_unlock(&worker->lock);
    g_atomic_rc_box_release_full(worker, clear_worker);
    return NULL;
}

static gboolean on_done(GSource *source, G_GNUC_UNUSED GSourceFunc callback, void *worker)
{
    g_source_set_ready_time(source, -1);
    worker_finish(worker, 0);
    return G_SOURCE_CONTINUE;
}

Worker *worker_new(const WorkerType *type, void *data)
{
    static GSourceFuncs source_funcs = { .dispatch = on_done };
    Worker *worker = g_atomic_rc_box_new0(Worker);
    worker->type = type;
    worker->data = data;
    worker->by_key = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    g_mutex_init(&worker->lock);
    g_cond_init(&worker->has_ended);
    if (type->is_urgent) {
        worker->source = g_source_new(&source_funcs, sizeof(GSource));
        g_source_set_callback(worker->source, NULL, worker, NULL);
        g_source_attach(worker->source, NULL);
    }
    return worker;
}

void worker_free(Worker *worker)
{
    g_mutex_lock(&worker->lock);
    worker->is_closing = true;
    if (worker->source)
        g_source_destroy(worker->source);
    g_clear_pointer(&worker->source, g_source_unref);
    for (const GList *thread = worker->idle.head; thread; thread = thread->next)
        g_cond_signal(thread->data);
    while (worker->threads > worker->running.length || worker->leaving)
        g_cond_wait(&worker->has_ended, &worker->lock);
    g_mutex_unlock(&worker->lock);
    g_atomic_rc_box_release_full(worker, clear_worker);
}

void worker_add(Worker *worker, int64_t key, void *job)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&worker->lock);
    KeyQueue *queue = g_hash_table_lookup(worker->by_key, &key);
    if (!queue) {
        queue = g_memdup2(&(KeyQueue){ key }, sizeof *queue);
        g_hash_table_insert(worker->by_key, &queue->key, queue);
        g_queue_push_tail(&worker->ready, queue);
        if (worker->ready.length == 1)
            wake_threads(worker);
    }
    g_queue_push_tail(&queue->jobs, job);
    worker->unfinished++;
}

unsigned worker_backlog(Worker *worker, int64_t key)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&worker->lock);
    const KeyQueue *queue = g_hash_table_lookup(worker->by_key, &key);
    return queue ? queue->jobs.length : 0;
}

// NULL once both DEADLINE_US has passed, and PATIENCE_US since the last progress.
static void *take_done(Worker *worker, int64_t deadline_us, int64_t patience_us)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&worker->lock);
    for (int64_t until_us;
         !worker->done.length &&
         (until_us = MAX(deadline_us, worker->progress_us + patience_us)) > g_get_monotonic_time();)
        g_cond_wait_until(&worker->has_ended, &worker->lock, until_us);
    return g_queue_pop_head(&worker->done);
}

static unsigned finish_jobs(Worker *worker, int64_t timeout_us, int64_t patience_us)
{
    int64_t deadline_us = g_get_monotonic_time() + timeout_us;
    for (void *job; worker->unfinished && (job = take_done(worker, deadline_us, patience_us));) {
        worker->unfinished--;
        worker->type->finish(job, worker->data);
        worker->type->free_job(job);
    }
    return worker->unfinished;
}

unsigned worker_finish(Worker *worker, int64_t timeout_us)
{
    return finish_jobs(worker, timeout_us, 0);
}

unsigned worker_drain(Worker *worker, int64_t patience_us)
{
    // A job that was added just now may not have started yet.
    return finish_jobs(worker, 2 * 4 * HELD_UP_MS * G_TIME_SPAN_MILLISECOND, patience_us);
}
