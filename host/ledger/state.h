// What the ledger knows of each thread and CPU. The kernel and user space share these types, and
// machine.h changes them. Times are on one monotonic clock, and totals only grow.
#pragma once

#include <linux/types.h>
#include <stdbool.h>

// A slot names a thread for as long as it remains in one cgroup.
typedef __u32 Slot;

enum {
    SLOT_UNKNOWN, // nothing was seen, so it may be the idle task
    SLOT_HIDDEN,  // a thread whose events the kernel hid, or for which there was no room at all
    SLOT_IDLE,
    SLOT_FORCED_IDLE, // as a culprit: the idle task, for longer than a CPU takes to wake
    SLOT_FIRST,
};

// What the scheduler has done with a thread. The first four divide its wall time.
typedef enum {
    THREAD_BLOCKED,
    THREAD_HALTED, // asleep because its guest has nothing to do
    THREAD_WAITING,
    THREAD_RUNNING,
    THREAD_ENDED,
} ThreadState;

// Whose code a thread runs while it is on a CPU. These divide its run time.
typedef enum {
    PHASE_VMM,  // outside KVM_RUN, like any thread that is no vCPU
    PHASE_EXIT, // inside KVM_RUN, in the host's kernel
    PHASE_GUEST,
    PHASE_COUNT,
} Phase;

// The instruction set in bits 32 to 39, and its code for the reason below them. 0 is no exit.
typedef __u64 ExitReason;

enum {
    ISA_VMX = 1,
    ISA_SVM = 2,
};

static inline ExitReason exit_reason(__u32 isa, __u32 code)
{
    return (__u64)(isa & 0xff) << 32 | code;
}

typedef struct ExitTimes {
    __u64 handling_ns;
    __u64 wait_ns;
    __u64 sleep_ns; // halt polling included
} ExitTimes;

enum {
    STALL_NS = 20000000, // a wait or block of this length is a stall
    WAIT_BUCKETS = 96,
};

// A thread's waits, each of which lasts until it runs, on whichever CPU.
typedef struct Waits {
    __u64 start_ns;   // of the present one
    __u64 longest_ns; // of those that have ended since the last reading
    __u64 longest_end_ns;
    Slot earlier_culprit; // of the present one, on the CPUs that it has left
    __u16 stalls;
    __u16 carries; // out of the counts, which are narrow since every thread has them
    __u16 counts[WAIT_BUCKETS];
} Waits;

// Written only under the lock of the thread's run queue.
typedef struct Schedule {
    __u32 sequence; // odd while a change is under way
    __u16 state;
    __u16 cpu;
    __u64 since_ns;
    __u64 state_ns[THREAD_ENDED];
    __u64 switches;
    __u64 migrations;
    __u64 quota_ns;
    __u64 throttle_group; // whose throttling counts toward the present wait; 0 for none
    __u64 throttle_start; // that group's throttle clock when the wait began
    __u64 log_start;      // the CPU's log position then
    __u64 blamed_ns;      // when a wait was last sampled
    __u64 placed_ns;      // run and wait time, as of the last migration
    Waits waits;
} Schedule;

// Written only by the thread itself. It keeps time by the thread's run time, so that a switch has
// nothing to do here, and may come in the middle of a change.
typedef struct Budget {
    __u32 sequence;
    __u16 phase;
    __u16 is_exit_early; // an exit has begun, whose event is still to come
    __u64 since_run_ns;
    __u64 phase_ns[PHASE_COUNT];
    __u64 poll_ns;   // a part of PHASE_EXIT
    ExitReason exit; // the one being handled
    ExitTimes exit_start;
} Budget;

typedef struct Thread {
    Schedule schedule;
    Budget budget;
} Thread;

enum {
    LOG_LENGTH = 8192,
    THROTTLE_MARKS = 16,
};

typedef struct LogEntry {
    __u64 end_ns;
    __u64 slot; // who ran until then
} LogEntry;

// When a group's thread last had to leave a CPU for want of quota.
typedef struct ThrottleMark {
    __u64 group;
    __u64 time_ns;
    // For a real-time group, whose threads may wait through many spells of throttling:
    __u64 clock;      // its throttle clock then
    __u64 resumed_ns; // when the spell before ended
} ThrottleMark;

typedef struct Cpu {
    __u64 current; // a Slot
    __u64 log_end;
    __u64 last_sample_ns; // the sampler sets this, to hear of the waits that span a sample
    __u64 unknown_ns;     // the run time of SLOT_UNKNOWN and SLOT_HIDDEN
    __u64 gaps;           // in the stream of switches
    __u64 copied_ns;      // when the pieces that stalls have taken of the log will be paid for
    // As globals, each of these two would make every exit touch a further page.
    __u32 exit_mask;
    __u32 has_entries; // into a guest; some back ends of KVM trace none
    __u32 has_core_scheduling;
    __u32 has_realtime_spells; // a real-time group has been throttled here
    ThrottleMark throttles[THROTTLE_MARKS];
    LogEntry log[LOG_LENGTH];
} Cpu;

enum {
    EXIT_BUCKETS = 80,
};

// The finished exits of one vCPU for one reason.
typedef struct ExitCounts {
    __u64 key; // the slot above the 40 bits of the reason; 0 if unused
    __u64 count;
    ExitTimes times;
    __u32 buckets[EXIT_BUCKETS];
} ExitCounts;

// What the machine samples, beyond keeping its totals.
typedef enum {
    SAMPLE_BLAME,     // who ran at one instant of a wait
    SAMPLE_PLACEMENT, // the thread has left a CPU for another
    SAMPLE_SPAN,      // a wait during which the sampler took a sample
    SAMPLE_STALL,     // who ran in a piece of a stall, which begins where the one before ended
    SAMPLE_CARRY,     // one of the thread's counts of waits has wrapped
} WaitSampleKind;

typedef struct WaitSample {
    __u16 kind;
    __u16 cpu;
    Slot slot;
    union {
        struct {
            __u64 weight_ns;
            Slot culprit;
            __u32 is_forced; // taken only for being its thread's first
        } blame;
        struct {
            __u64 run_ns; // the thread's totals
            __u64 wait_ns;
        } placement;
        struct {
            __u64 start_ns;
            __u64 end_ns;
        } wait;
        struct {
            __u64 start_ns; // of the whole stall
            __u64 end_ns;
            Slot culprit;
            bool is_quota; // and so there is no culprit
            bool is_last;
            bool is_forced; // taken though its CPU has too many stalls
        } stall;
        struct {
            __u16 bucket;
            __u16 number; // Waits.carries, with this one
        } carry;
    };
} WaitSample;

// Which wait samples the reader wants.
typedef struct SamplingSettings {
    __u64 period_ns; // about one sample for this much waiting; a power of two
    __u64 cut_ns;    // of the last reading, which dealt with the waits that were open
    __u64 detail_ns; // when the detail period began
} SamplingSettings;
