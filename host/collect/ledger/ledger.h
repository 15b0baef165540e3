// The live ledger: who ran, who waited and because of whom, counted in the kernel and read once an
// interval. Other sources find it in Collection.ledger, which is NULL where BPF cannot be used.
#pragma once

#include "host/collect/source.h"
#include "host/ledger/stalls.h"

struct bpf_object;

typedef struct Ledger Ledger;

// Gives an object that includes current.bpf.h the ledger's maps. Call it between open and load.
bool ledger_share(const Ledger *ledger, struct bpf_object *object, GError **error);

// Slots go to other threads, so ask by the flush after you saw one, or in before_reuse().
// SLOT_UNKNOWN and SLOT_IDLE are the host's.
Owner ledger_owner(Ledger *ledger, Slot slot);

// For how long the slot's thread has run, up to now; 0 if the slot is free.
uint64_t ledger_run_ns(const Ledger *ledger, Slot slot);

// The slot of the thread that runs KVM's vCPU at that address, or SLOT_UNKNOWN. It looks at them
// all.
Slot ledger_find_vcpu(const Ledger *ledger, uint64_t address);

// None for 0.
NameId ledger_exit_name(Ledger *ledger, ExitReason reason);

// Whether KVM notes each page of RAM that this vCPU's guest writes to, as it does for a migration.
bool ledger_is_logging_dirty(const Ledger *ledger, pid_t vcpu_tid);

// These are called from the default main context. Any may be NULL.
typedef struct {
    void *data;
    // While threads end quickly, their slots are reused in mid-interval. This is called first, and
    // must ask for the owner of every slot that its source still holds.
    void (*before_reuse)(void *data);
    // KVM has been loaded. A BPF program that was loaded before knows none of its types.
    void (*on_kvm)(void *data);
    // Gets each thread's waits that span a Cpu.last_sample_ns, on CLOCK_MONOTONIC. By the end of
    // the ledger's flush it has had all up to that reading; a wait that was open then comes in
    // pieces, which never overlap.
    void (*on_wait)(void *data, RowId tenant, int cpu, int64_t start_ns, int64_t end_ns);
    // During the ledger's flush: the thread that took most of a listed stall.
    void (*on_stall)(void *data, const StallSpan *span, pid_t runner_tid);
    // The tenant for which a thread of the host's worked when it kept VICTIM waiting, if any. It is
    // asked during the ledger's flush, as DeltaCallbacks has it. Only one watcher may have this.
    Owner (*find_client)(void *data, Slot slot, RowId victim, int64_t weight_ns);
} LedgerWatcher;

// Call it in start().
void ledger_watch(Ledger *ledger, const LedgerWatcher *watcher);
