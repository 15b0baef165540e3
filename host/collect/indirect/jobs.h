// The jobs that the kernel's workers do for tenants: timed in the kernel, and read once an
// interval.
#pragma once

#include "host/collect/indirect/indirect.h"
#include "host/collect/source.h"

typedef struct Jobs Jobs;

Jobs *jobs_new(const Collection *collection, GError **error);
void jobs_free(Jobs *jobs);

// Page-in can be followed only while KVM is loaded.
void jobs_follow_kvm(Jobs *jobs);
void jobs_stop(Jobs *jobs);

// Gives FUNC, which may be NULL, what each worker has done for each tenant since the last call.
typedef void JobFunc(Indirect *indirect, const IndirectWork *work);
void jobs_take(Jobs *jobs, JobFunc *func, Indirect *indirect);
