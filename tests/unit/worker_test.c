#include "base/worker.h"

#define PATIENCE_US (60 * G_TIME_SPAN_SECOND)

typedef struct {
    char label;
    GAsyncQueue *gate; // if set, the job hangs until something is pushed
} Job;

static void run_job(void *data)
{
    const Job *job = data;
    if (job->gate)
        g_async_queue_pop(job->gate);
}

static void note_label(void *job, void *labels)
{
    g_string_append_c(labels, ((const Job *)job)->label);
}

static const WorkerType serial = { "test", 1, run_job, note_label, g_free };
static const WorkerType urgent = { "test", 4, run_job, note_label, g_free, .is_urgent = true };

static void add(Worker *worker, int64_t key, char label, GAsyncQueue *gate)
{
    worker_add(worker, key, g_memdup2(&(Job){ label, gate }, sizeof(Job)));
}

static void test_a_hung_job_delays_only_those_with_its_key(void)
{
    g_autoptr(GAsyncQueue) gate = g_async_queue_new();
    g_autoptr(GString) labels = g_string_new(NULL);
    Worker *worker = worker_new(&serial, labels);
    add(worker, 1, 'a', gate);
    add(worker, 1, 'b', NULL);
    add(worker, 2, 'c', NULL);
    while (worker_finish(worker, G_TIME_SPAN_MILLISECOND) > 2)
        continue;
    g_assert_cmpstr(labels->str, ==, "c");
    g_assert_cmpuint(worker_backlog(worker, 1), ==, 2);

    g_async_queue_push(gate, gate);
    g_assert_cmpuint(worker_drain(worker, PATIENCE_US), ==, 0);
    g_assert_cmpstr(labels->str, ==, "cab");
    worker_free(worker);
}

// If each had to wait until the hung one counted as held up, these would take over four minutes.
static void test_quick_jobs_run_back_to_back_beside_a_hung_one(void)
{
    enum {
        JOBS = 1000
    };
    g_autoptr(GAsyncQueue) gate = g_async_queue_new();
    g_autoptr(GString) labels = g_string_new(NULL);
    Worker *worker = worker_new(&serial, labels);
    add(worker, 0, 'a', gate);
    int64_t end_us = g_get_monotonic_time() + PATIENCE_US;
    // In bursts, so that the threads go idle in between.
    for (int key = 1; key <= JOBS; key++) {
        add(worker, key, 'b', NULL);
        while (key % 10 == 0 && worker_finish(worker, G_TIME_SPAN_MILLISECOND) > 1)
            g_assert_cmpint(g_get_monotonic_time(), <, end_us);
    }
    g_async_queue_push(gate, gate);
    g_assert_cmpuint(worker_drain(worker, PATIENCE_US), ==, 0);
    g_assert_cmpuint(labels->len, ==, JOBS + 1);
    worker_free(worker);
}

static void test_each_key_keeps_its_order_on_the_main_context(void)
{
    enum {
        KEYS = 2,
        JOBS = 26
    };
    g_autoptr(GString) labels = g_string_new(NULL);
    Worker *worker = worker_new(&urgent, labels);
    for (int i = 0; i < JOBS; i++) {
        add(worker, 1, (char)('a' + i), NULL);
        add(worker, 2, (char)('A' + i), NULL);
    }
    while (labels->len < KEYS * JOBS)
        g_main_context_iteration(NULL, true);
    char next[KEYS] = { 'a', 'A' };
    for (const char *label = labels->str; *label; label++)
        g_assert_cmpint(*label, ==, next[g_ascii_isupper(*label)]++);
    worker_free(worker);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/worker/a-hung-job-delays-only-those-with-its-key",
                    test_a_hung_job_delays_only_those_with_its_key);
    g_test_add_func("/worker/quick-jobs-run-back-to-back-beside-a-hung-one",
                    test_quick_jobs_run_back_to_back_beside_a_hung_one);
    g_test_add_func("/worker/each-key-keeps-its-order-on-the-main-context",
                    test_each_key_keeps_its_order_on_the_main_context);
    return g_test_run();
}
