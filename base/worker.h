// Does jobs that may block for as long as a tenant likes, off the caller's thread. Jobs with one
// key run one at a time, in order. A few threads serve all keys while the jobs are quick, and
// another joins them whenever every one is held up, so a job that hangs delays only those with its
// key.
//
// These calls belong to one thread. A job must own all that it uses, since it may outlive the
// worker.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *name; // of the threads
    unsigned threads; // how many may run at once, before any is held up
    void (*run)(void *job);
    // Takes a job's results, on the caller's thread. The job is freed afterwards.
    void (*finish)(void *job, void *data);
    GDestroyNotify free_job;

    // The rest are optional.
    GDestroyNotify free_thread_data;
    bool keeps_threads; // for jobs that leave children running, which would end with their thread
    bool is_urgent;     // finish() is also called from the default main context, at once
} WorkerType;

typedef struct Worker Worker;

Worker *worker_new(const WorkerType *type, void *data);

// Drops the jobs that wait, and leaves behind those that run.
void worker_free(Worker *worker);

void worker_add(Worker *worker, int64_t key, void *job);

// How many jobs with this key wait or run.
unsigned worker_backlog(Worker *worker, int64_t key);

// Finishes the jobs that have run, and waits up to TIMEOUT_US for the others. Returns how many are
// left.
unsigned worker_finish(Worker *worker, int64_t timeout_us);

// The same, but it waits for as long as some job has started or ended within PATIENCE_US.
unsigned worker_drain(Worker *worker, int64_t patience_us);

// For run(): a pointer that starts as NULL, and is kept from one job on this thread to the next.
void **worker_thread_data(void);
