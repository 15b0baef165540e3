// Without BPF, a thread that ends takes its last CPU time with it, and a brief one is never seen.
// Their cgroups still count that time, so each tenant gets what its cgroup used beyond its threads.
// What is left, which includes the last interval of a cgroup that has gone, is the host's.
#pragma once

#include "host/recording/writer.h"
#include "mapping/tenant_map.h"

typedef struct UnseenTime UnseenTime;

UnseenTime *unseen_time_new(TenantMap *tenants);
void unseen_time_free(UnseenTime *unseen);

// Reads each tenant's cgroup. Call it right before the threads are read.
void unseen_time_read(UnseenTime *unseen);

// Subtracts CPU time of this interval that has been charged through a thread in CGROUP.
void unseen_time_subtract(UnseenTime *unseen, const char *cgroup, int64_t cpu_ns);

void unseen_time_flush(UnseenTime *unseen, Writer *writer);
