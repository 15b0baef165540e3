// Times, with BPF, the requests that VMMs make of their disks' files, and records them.
#pragma once

#include "host/collect/source.h"
#include "mapping/tenant.h"

typedef struct VmmRequests VmmRequests;

// NULL if BPF cannot be used.
VmmRequests *vmm_requests_new(const Collection *collection);
void vmm_requests_free(VmmRequests *requests);

// Whether this kernel lets us time all of threads, native AIO and io_uring.
bool vmm_requests_are_all_timed(const VmmRequests *requests);

void vmm_requests_add(VmmRequests *requests, pid_t host_pid, TenantId tenant);
void vmm_requests_remove(VmmRequests *requests, pid_t host_pid);

// Forgets the requests that have ended so far.
void vmm_requests_discard(VmmRequests *requests);

// Adds the rows of those that have ended since, and tells FUNC of each VM that has read or written.
typedef void VmmSeenFunc(TenantId tenant, void *data);
void vmm_requests_record(VmmRequests *requests, int64_t span_ns, VmmSeenFunc *func, void *data);
