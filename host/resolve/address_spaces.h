// The address space of each pid, as the records leave it.
#pragma once

#include "host/resolve/address_space.h"

typedef struct Processes Processes;

Processes *processes_new(void);
void processes_free(Processes *processes);

// Makes an empty space for a pid that has none. It stays the table's.
AddressSpace *processes_get(Processes *processes, pid_t pid);

void processes_fork(Processes *processes, pid_t parent, pid_t child, int64_t time_ns);
void processes_exec(Processes *processes, pid_t pid, int64_t time_ns);
void processes_exit(Processes *processes, pid_t pid);
void processes_clear(Processes *processes);

// Forgets the processes that have exited, and those that were not asked for in ten minutes.
void processes_sweep(Processes *processes);

// Drops the cached frames of every process: all, or those of code that a JIT map names.
void processes_drop_frames(Processes *processes, bool only_jit);
