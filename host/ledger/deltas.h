// Turns readings of the state machine into rows: it subtracts each thread's last reading, and sums
// by owner. The live ledger and the replay of a trace both use it.
//
// An interval goes: deltas_add_sample() and deltas_read_*() in any order, which are quick and ask
// nothing of the callbacks; then deltas_flush().
#pragma once

#include "host/ledger/stalls.h"

typedef struct Deltas Deltas;

// The caller knows what slots and reasons stand for.
typedef struct {
    Owner (*owner)(void *data, Slot slot);
    NameId (*exit_name)(void *data, ExitReason reason);
    void (*on_wait_sample)(void *data, RowId tenant, int cpu, int64_t start_ns,
                           int64_t end_ns); // or NULL
    void *data;
    StallCallbacks stalls;
    // The tenant for which a thread of the host's worked when it kept VICTIM waiting, or an owner
    // with no tenant. WEIGHT_NS is that of the sample, and 0 for a stall. It may be NULL.
    Owner (*find_client)(void *data, Slot culprit, RowId victim, int64_t weight_ns);
    NameId (*thread_name)(void *data, Slot slot);
} DeltaCallbacks;

Deltas *deltas_new(Writer *writer, const DeltaCallbacks *callbacks);
void deltas_free(Deltas *deltas);

const DeltaCallbacks *deltas_callbacks(const Deltas *deltas);

// For the state machine in user space. The samples that it emits with these settings are added.
SamplingSettings *deltas_sampling(Deltas *deltas);
void deltas_add_sample(Deltas *deltas, const WaitSample *sample);

// A thread's sleep against its will, which its slot and start identify.
typedef struct {
    Slot slot;
    uint64_t start_ns;
    uint64_t end_ns; // or else the time of the reading
    bool is_over;
    const char *cause; // a constant
    RowId culprit;
    const char *process; // the culprit's, which is copied; or NULL
    RowId stack;         // whose innermost frame is the function to show
} Block;

// Makes a stall of a long block. Call it for each reading while the block is open, and at its end.
void deltas_add_block(Deltas *deltas, const Block *block);

// Whether a thread needs reading: one that has slept since its last reading has nothing to add,
// unless it is a vCPU.
bool deltas_want_thread(const Deltas *deltas, Slot slot, const Schedule *schedule);

// Takes a thread's totals at TIME_NS, its open span included. CPU is the one that it was last on.
// THROTTLE_CLOCK is that of its group, if it is waiting.
void deltas_read_thread(Deltas *deltas, Slot slot, const Thread *thread, Cpu *cpu, uint64_t time_ns,
                        uint64_t throttle_clock);

// The same for a thread that may have stopped waiting unseen, at any time after SURE_NS.
void deltas_read_doubtful_thread(Deltas *deltas, Slot slot, const Thread *thread, Cpu *cpu,
                                 uint64_t time_ns, uint64_t sure_ns);

// Takes what COUNTS have gained over RECORDED, and makes them equal. They are due when a detail
// period ends, and when their thread does.
void deltas_read_exits(Deltas *deltas, const ExitCounts *counts, ExitCounts *recorded);

// Makes what has been read so far the zero from which everything counts.
void deltas_open(Deltas *deltas, uint64_t time_ns);

// What a trace may have no events for: parts of a vCPU's budget, and the ends of blocks.
typedef struct {
    bool halts;
    bool vmm;
    bool poll;
    bool blocks;
} Unknowns;

typedef struct {
    uint64_t time_ns;
    bool ends_detail;
    bool knows_quota;
    bool knows_entries;
    Unknowns unknowns;
} IntervalEnd;

void deltas_flush(Deltas *deltas, const IntervalEnd *end);

// Frees a slot for another thread. Its own has ended, and has been read and flushed.
void deltas_forget(Deltas *deltas, Slot slot);

// Records what a total has gained, up to a limit. A reading guesses at the open span, so the next
// may come out a little lower; what was recorded stands, and is made up for later.
Figure take_gain(uint64_t *recorded, uint64_t total, uint64_t limit);
