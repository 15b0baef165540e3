// Runs the ledger's state machine in user space, over events from a trace, and adds the same rows
// as the live ledger. A trace does not show throttling, so quota_ns is unknown. Events may be
// slightly out of order, or missing: the time in which a switch went unseen is then nobody's.
//
// Times are on any one clock. TID 0 is the idle task. A thread's time counts from its first event.
#pragma once

#include "host/ledger/deltas.h"

typedef struct Replay Replay;

enum {
    REPLAY_MAX_CPUS = 8192, // events on other CPUs are ignored
};

Replay *replay_new(Writer *writer);
void replay_free(Replay *replay);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Replay, replay_free)

// Has all threads' time stored as slices too. Call it before the first event.
void replay_keep_slices(Replay *replay);

// Says whose a thread is, for all its time since the last flush. Until then it is the host's.
void replay_set_owner(Replay *replay, pid_t tid, const Owner *owner);

// Likewise for the names of a thread that has had events, and of its process.
void replay_set_names(Replay *replay, pid_t tid, const char *thread, const char *process);

// Says that the kernel traces nothing while this thread runs, so that it always leaves unseen.
void replay_hide(Replay *replay, pid_t tid);

typedef enum {
    LEAVE_RUNNABLE,
    LEAVE_ASLEEP,
    LEAVE_BLOCKED, // uninterruptibly
    LEAVE_STOPPED,
    LEAVE_DEAD, // its TID may now be used again
} Leave;

void replay_switch(Replay *replay, int64_t time_ns, int cpu, pid_t prev, Leave how, pid_t next);
void replay_wakeup(Replay *replay, int64_t time_ns, int target_cpu, pid_t tid);
void replay_migrate(Replay *replay, int64_t time_ns, int target_cpu, pid_t tid);

// Comes before the wake-up of TID, if that was WAKER's doing and not an interrupt's.
void replay_waker(Replay *replay, pid_t tid, pid_t waker);

// Any other event shows who is running, which recovers from a gap; a negative TID is unknown, and
// shows nothing. The KVM events below do so themselves.
void replay_running(Replay *replay, int64_t time_ns, int cpu, pid_t tid);

// A sample may show the code behind a stall, and that its thread still runs.
void replay_sample(Replay *replay, int64_t time_ns, int cpu, pid_t tid, const SampleRow *sample);

void replay_kvm_entry(Replay *replay, int64_t time_ns, int cpu, pid_t tid);
// REASON is a name from exit_names.h.
void replay_kvm_exit(Replay *replay, int64_t time_ns, int cpu, pid_t tid, const char *reason);
// kvm_userspace_exit or kvm_fpu's unload, with IN_VMM; kvm_fpu's load without.
void replay_kvm_vmm(Replay *replay, int64_t time_ns, int cpu, pid_t tid, bool in_vmm);
// kvm_vcpu_wakeup: a halt of HALT_NS has ended.
void replay_kvm_halted(Replay *replay, int64_t time_ns, int cpu, pid_t tid, int64_t halt_ns);

// For how long the exit that a thread is in has been handled; unknown if it is in none.
Figure replay_handling_ns(const Replay *replay, int64_t time_ns, pid_t tid);

// Events were lost, so the open spans end at the last that is known of them: those of one waiter,
// or of all that run on a CPU or wait for it. A thread is taken to sleep until it is seen again.
void replay_lose_thread(Replay *replay, pid_t tid);
void replay_lose_cpu(Replay *replay, int cpu);

// From now on these figures are unknown. At first none is.
void replay_set_unknowns(Replay *replay, Unknowns unknowns);

// No events follow. A stall that is open at the next flush is taken to last until then.
void replay_finish(Replay *replay);

// Adds the rows of the interval that ends at TIME_NS. The caller then commits it.
void replay_flush(Replay *replay, int64_t time_ns, bool ends_detail);

// After a flush: for how long threads have run on the CPU since this was last asked.
int64_t replay_take_busy_ns(Replay *replay, int cpu);
