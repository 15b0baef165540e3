// Keeps the CPUs' logs of switches from around each stall, as slices. They are copied from user
// space, so a switch pays nothing for it, and only as far as an allowance for the whole host goes.
#pragma once

#include "host/collect/ledger/probe.h"
#include "host/ledger/deltas.h"

typedef struct StallLogs StallLogs;

StallLogs *stall_logs_new(const Collection *collection, const Probe *probe,
                          const DeltaCallbacks *callbacks);
void stall_logs_free(StallLogs *logs);

// A thread has been waiting for the CPU. Times are on CLOCK_MONOTONIC.
void stall_logs_want(StallLogs *logs, unsigned cpu, uint64_t start_ns, uint64_t end_ns);

// Between readings, copies what is wanted of the CPUs that will soon have written over it.
void stall_logs_rescue(StallLogs *logs, uint64_t time_ns);

// Copies what is wanted, up to TIME_NS, and adds the rows. Call it at each reading, before slots
// are freed.
void stall_logs_flush(StallLogs *logs, uint64_t time_ns);
