// One sample, from whichever sampler took it, on its way to the recording.
#pragma once

#include "host/guests/memory/layout.h"
#include "host/resolve/resolver.h"
#include "mapping/process.h"

enum {
    PROCESS_NAME_BYTES = 16
};

typedef enum {
    SPACE_HOST_USER,
    SPACE_HOST_KERNEL,
    SPACE_GUEST_USER,
    SPACE_GUEST_KERNEL,
} Space;

// The sample stands for COUNT of those that were taken while the victim waited.
typedef struct {
    RowId victim;
    Figure count;
} VictimCount;

typedef struct {
    int64_t time_ns; // CLOCK_MONOTONIC
    int cpu;
    ThreadIds thread;  // host_pid is 0 in the idle task; if not known, it is -1 and pid is 0
    uint64_t start_ns; // of the process: PIDs are reused
    char name[PROCESS_NAME_BYTES];
    RowId tenant;
    RowId vcpu;
    NameId reason; // of the exit being handled
    Space space;

    // A host sample has chains, and perhaps the state from which to unwind the user's. That is kept
    // only until then, and is never stored.
    Chain kernel;
    Chain user;
    UserState *user_state;
    ProcessKeys keys;
    GBytes *interpreted; // may be NULL

    uint64_t guest_address; // 0 if the CPU does not tell it
    GuestWalk *guest_walk;  // with --guest-memory; cut off after the bytes in use

    // A host sample that was taken during an exit also tells which code of the guest's caused it.
    uint64_t exit_address; // 0 if it is not known
    RowId exit_stack;

    unsigned weight; // how many samples it stands for
    unsigned holds;  // by those who have yet to add to it
    RowId process;
    RowId stack;
    GArray *victims; // of VictimCount; NULL if there are none
    GArray *stalls;  // of StallSampleRow, with only the stall's keys; likewise

    uint64_t addresses[]; // of both chains
} Sample;

// The chains are copied.
Sample *sample_new(Chain kernel, Chain user);

// For the host's work while KVM takes an interrupt, of which perf gives no chain. ADDRESS is 0 if
// it is not known.
Sample *sample_new_in_kernel(uint64_t address);

void sample_free(Sample *sample);

// Marks the sample as the guest's.
void sample_set_guest(Sample *sample, uint64_t address);
bool sample_is_guest(const Sample *sample);

// Guest kernel and user are told apart by address, because perf's own flag is wrong in Linux 6.1.
Space guest_address_space(uint64_t address);

void sample_add_victim(Sample *sample, RowId victim, Figure count);
void sample_add_stall(Sample *sample, const StallSampleRow *stall);

// Adds its row, and one for each victim and stall.
void sample_write(const Sample *sample, Writer *writer);

// Takes over the sample.
typedef void SampleFunc(Sample *sample, void *data);
