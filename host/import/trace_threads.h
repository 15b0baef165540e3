// The threads of a trace and the tenants that they work for, as far as the trace tells.
//
// A VM is a process with a thread that runs a guest, or that is named as a vCPU. Containers and
// services come from cgroups, or else from PID namespaces. Everything else is the host's.
#pragma once

#include "host/guests/symbols/guest_names.h"
#include "host/import/note.h"
#include "host/import/trace.h"
#include "host/ledger/owner.h"
#include "host/recording/writer.h"

typedef struct TraceThreads TraceThreads;

typedef struct {
    TraceThread id;
    uint64_t cgroup_id;
    uint64_t pid_namespace;
    bool runs_guest;
    bool is_vcpu;       // it runs a guest, or is named as if it did
    int32_t vcpu_id;    // KVM's, or TRACE_UNKNOWN
    int32_t vcpu_index; // as its name has it, or TRACE_UNKNOWN
    Owner owner;        // see trace_threads_owner()
    uint64_t owner_age;
    int exited_intervals; // how many have begun since it exited; 0 while it lives

    // The rest is the caller's, and starts as zeros.
    Owner told_owner;
    const char *open_exit;
    bool has_run; // in this interval
} KnownThread;

TraceThreads *trace_threads_new(Writer *writer, GuestNames *guests);
void trace_threads_free(TraceThreads *table);

// Notes what an event says of a thread. The table owns the result, until that thread is
// removed. The idle task is thread 0.
KnownThread *trace_threads_see(TraceThreads *table, const TraceThread *seen);

// The same for the event's current thread. It also learns from forks, cgroups, KVM's events and so
// on.
KnownThread *trace_threads_learn(TraceThreads *table, const TraceEvent *event);

// NULL if it has not been seen.
KnownThread *trace_threads_find(const TraceThreads *table, int32_t tid);
void trace_threads_remove(TraceThreads *table, KnownThread *thread);

// Whose the thread is, by all that is known so far.
const Owner *trace_threads_owner(TraceThreads *table, KnownThread *thread);

// Calls FUNC for each thread at the end of an interval, and then removes those that exited a while
// ago.
void trace_threads_review(TraceThreads *table, void (*func)(KnownThread *thread, void *data),
                          void *data);

// Marks the tenants whose last known thread has been removed as gone. A new thread brings one back.
void trace_threads_end_tenants(TraceThreads *table, int64_t end_ns);

// Numbers the vCPUs, and notes what the trace left unsaid.
void trace_threads_finish(TraceThreads *table, ImportNote *note);
