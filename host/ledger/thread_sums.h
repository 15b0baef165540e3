// Sums each thread's time over a detail period, and stores that of the busiest. The rows and the
// memory stay bounded however many threads come and go.
#pragma once

#include "host/recording/writer.h"

#include <sys/types.h>

typedef struct ThreadSums ThreadSums;

// An id is whatever the caller knows a thread by. These are asked only of the threads that may be
// stored, and of one that has ended only in the next flush.
typedef struct {
    pid_t (*host_tid)(void *data, uint32_t id);
    NameId (*thread_name)(void *data, uint32_t id);
    NameId (*process_name)(void *data, uint32_t id); // only when the thread's name is new
    void *data;
} ThreadCallbacks;

ThreadSums *thread_sums_new(Writer *writer, const ThreadCallbacks *callbacks);
void thread_sums_free(ThreadSums *sums);

// Adds what a thread has gained.
void thread_sums_add(ThreadSums *sums, uint32_t id, const UsageRow *usage);

// After the next flush the id may be another thread's.
void thread_sums_end(ThreadSums *sums, uint32_t id);

void thread_sums_flush(ThreadSums *sums, int64_t interval_ns, bool ends_detail);
