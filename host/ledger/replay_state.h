// What the files of the replay share.
#pragma once

#include "host/ledger/replay.h"
#include "host/ledger/slices.h"

typedef struct {
    ExitCounts counts;
    ExitCounts recorded;
} ExitAccount;

typedef struct {
    uint64_t time_ns;
    RowId process;
    RowId stack;
} TaskSample;

// A sleep against a thread's will, as far as it lies in the present interval.
typedef struct {
    Block block; // with no cause if there is none
    uint64_t from_ns;
    Slot waker;
} TracedBlock;

typedef struct {
    Slot slot;
    pid_t tid;
    bool has_begun;
    bool is_traced; // it has made an event
    bool is_hidden;
    bool is_cooling; // it had ended by the last flush
    bool has_vmm_events;
    char name[16];
    char process[16];
    Owner owner;
    Thread thread;
    uint64_t left_ns; // when it last left a CPU, and when it came back
    uint64_t arrived_ns;
    uint64_t exited_ns; // when the exit that it is in began
    GArray *exits;      // NULL until its first exit ends
    GArray *samples;    // of this interval; NULL until its first
    TracedBlock open;
} Task;

// The last switch on a CPU.
typedef struct {
    pid_t prev;
    uint64_t tail_end_ns; // until when that thread may still make events there
} Departure;

struct Replay {
    Writer *writer;
    Deltas *deltas;
    Slices *slices;   // NULL unless they are kept
    GPtrArray *tasks; // by slot; NULL where free
    GArray *free_slots;
    GHashTable *by_tid;
    Cpu *cpus[REPLAY_MAX_CPUS];
    uint64_t now_ns;
    uint64_t flushed_ns;
    uint64_t switches;                 // since then
    uint64_t seen_ns[REPLAY_MAX_CPUS]; // when each CPU last showed who was running
    uint64_t gap_ns[REPLAY_MAX_CPUS];  // when it last did so after a switch that went unseen
    uint64_t busy_ns[REPLAY_MAX_CPUS]; // up to its last switch, or the last flush
    Departure departures[REPLAY_MAX_CPUS];
    GArray *blocks; // the TracedBlocks that have ended since the flush
    uint64_t counted_gaps;
    uint64_t counted_unknown_ns;
    bool has_entries;
    bool is_finished;
    Unknowns unknowns;
};

static inline Task *task_at(const Replay *replay, Slot slot)
{
    return replay->tasks->pdata[slot];
}

static inline Task *peek_task(const Replay *replay, pid_t tid)
{
    return g_hash_table_lookup(replay->by_tid, GINT_TO_POINTER(tid));
}

// In replay_stalls.c

extern const StallCallbacks replay_stall_callbacks;

// For a thread that has just left its CPU. Its sleep may be no block.
void replay_begin_block(Replay *replay, Task *task, Leave how);
void replay_end_block(Replay *replay, Task *task, uint64_t time_ns);
void replay_flush_blocks(Replay *replay);
