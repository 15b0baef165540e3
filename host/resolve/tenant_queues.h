// Runs each tenant's jobs in a queue of its own, on other threads. One thread serves all the queues
// while they are quick; whenever every thread is held up, by a hung file system or a hard file,
// another starts. So a tenant can delay only its own names.
#pragma once

#include "host/resolve/jobs.h"

#define KERNEL_QUEUE ((RowId)-1)

typedef struct TenantQueues TenantQueues;

TenantQueues *tenant_queues_new(Naming *naming);
void tenant_queues_free(TenantQueues *queues);

// Ends the threads, with their children, and abandons those that are still busy.
void tenant_queues_stop(TenantQueues *queues);

// These take over the job, unless they fail because the queue is too far behind.
bool tenant_queues_add_frame(TenantQueues *queues, RowId tenant, FrameJob *job);
bool tenant_queues_add_unwind(TenantQueues *queues, RowId tenant, UnwindJob *job);

// Whether one batch has kept the tenant's queue busy for a second.
bool tenant_queues_is_behind(const TenantQueues *queues, RowId tenant);

// Waits until no batch runs, for at most TIMEOUT_US.
void tenant_queues_wait(TenantQueues *queues, int64_t timeout_us);

typedef struct {
    int64_t records_until_ns;
    int64_t epoch;
    bool is_naming_due;
} Dispatch;

// Starts a batch in every queue that has work.
void tenant_queues_start(TenantQueues *queues, Dispatch dispatch);

// The same, and waits for the batches. Returns how many queues it gave up on.
unsigned tenant_queues_run(TenantQueues *queues, Dispatch dispatch);
