// The ledger's BPF program, loaded and attached, with its arrays mapped into our memory. Copying
// a thread from them takes no system call.
#pragma once

#include "host/collect/ledger/kvm_hooks.h"
#include "host/collect/ledger/shared.h"
#include "host/collect/source.h"

#include <bpf/libbpf.h>

enum {
    LEAST_PERIOD_NS = 1 << 20, // of wait sampling, which starts with it
};

typedef struct {
    ring_buffer_sample_fn on_sample; // with a WaitSample
    ring_buffer_sample_fn on_event;  // with a LedgerEvent
    void *data;
} ProbeHandlers;

typedef struct {
    Cpu *cpus;
    unsigned cpu_count; // that are possible
    LiveThread *threads;
    unsigned slot_count;
    ExitCounts *exits;
    unsigned exit_count; // 0 where exits cannot be traced
    SamplingSettings *sampling;
    Counters *counters;
    Holdings *holdings;
    KvmHooks kvm;
    bool awaits_kvm; // it was not loaded at the start, and probe_add_kvm() has not been called
    bool knows_quota;

    // The rest is the probe's own.
    struct ledger_bpf *bpf;
    struct ledger_bpf *late_bpf; // a second copy, with only KVM's hooks, if KVM came later
    struct ring_buffer *rings;
    guint ring_watch;
    ProbeHandlers handlers;
} Probe;

// Our own run queue's clock stands in for that of an idle CPU, and asking for our CPU time sets it.
static inline void update_run_queue_clock(void)
{
    clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
}

// Every thread has a slot on return. The handlers are called from the default main context, and by
// probe_drain().
Probe *probe_new(Collection *collection, int hierarchy_id, const ProbeHandlers *handlers,
                 GError **error);
void probe_free(Probe *probe);

// Attaches KVM's hooks, once KVM has been loaded.
bool probe_add_kvm(Probe *probe, Writer *writer, GError **error);

// The arrays stay readable.
void probe_detach(Probe *probe);

void probe_drain(Probe *probe);

// One past the highest slot that has been used.
Slot probe_slot_end(const Probe *probe);

// Whether any CPU has been seen to enter a guest.
bool probe_has_entries(const Probe *probe);

// Copies a thread between changes.
LiveThread probe_copy_thread(const Probe *probe, Slot slot);

uint64_t probe_throttle_clock(Probe *probe, uint64_t group, uint64_t time_ns);

// Corrects the state of a thread that seems awake, if it has gone to sleep unseen.
void probe_check_awake(Probe *probe, Slot slot);

bool probe_is_logging_dirty(const Probe *probe, pid_t vcpu_tid);

// Corrects the ledger's idea of who runs on a CPU, if a switch there was hidden.
void probe_check_cpu(Probe *probe, unsigned cpu);

// Finds where each blocked thread sleeps, and each holder of a lock. It visits every thread.
void probe_find_wchans(Probe *probe);

// Says who owns the lock that a vCPU waits for, by the TID that their process knows.
void probe_name_holder(Probe *probe, Slot waiter, uint32_t owner);

// Gives the running threads of a process slots in the cgroups that they are now in.
void probe_follow_move(Probe *probe, uint32_t pid);

// Tells each Cpu whether core scheduling is in use now.
void probe_check_core_scheduling(Probe *probe);

// Says whether a cgroup is a tenant's topmost, which then holds the slots of all below it.
void probe_mark_cgroup(Probe *probe, uint64_t cgroup_id, bool is_tenant);

// Hands back the slot of a thread that has ended.
void probe_release_slot(Probe *probe, Slot slot);

bool probe_share(const Probe *probe, struct bpf_object *object, GError **error);
