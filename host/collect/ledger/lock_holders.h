// Finds what held up the thread that held a VMM's lock while a vCPU waited for it. The hooks mark
// the lock's owner as a vCPU goes to sleep, and then sample all of that thread's sleeps until it
// lets go.
#pragma once

#include "host/collect/ledger/probe.h"
#include "host/collect/ledger/sleep_sample.h"

typedef struct LockHolders LockHolders;

LockHolders *lock_holders_new(Probe *probe);
void lock_holders_free(LockHolders *holders);

// For a vCPU whose wait began unseen: reads the lock's owner in the background, and marks it.
void lock_holders_read_owner(LockHolders *holders, Slot waiter);

// Copies the holders' sleeps up to a reading from an array of SleepSample, in place of the last.
void lock_holders_take(LockHolders *holders, const GArray *samples, uint64_t time_ns);

// The longest of them within a vCPU's wait, from FROM_NS on. NULL if the lock's holders were awake
// for most of that time.
const SleepSample *lock_holders_find(const LockHolders *holders, const SleepSample *wait,
                                     uint64_t from_ns);
