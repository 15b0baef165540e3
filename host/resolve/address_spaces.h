// The address space of each pid, as the records leave it.
#pragma once

#include "host/resolve/address_space.h"

typedef struct AddressSpaces AddressSpaces;

AddressSpaces *address_spaces_new(void);
void address_spaces_free(AddressSpaces *spaces);

// Makes an empty space for a pid that has none. It stays the table's.
AddressSpace *address_spaces_get(AddressSpaces *spaces, pid_t pid);

void address_spaces_fork(AddressSpaces *spaces, pid_t parent, pid_t child, int64_t time_ns);
void address_spaces_exec(AddressSpaces *spaces, pid_t pid, int64_t time_ns);
void address_spaces_exit(AddressSpaces *spaces, pid_t pid);
void address_spaces_clear(AddressSpaces *spaces);

// Forgets the processes that have exited, and those that were not asked for in ten minutes.
void address_spaces_sweep(AddressSpaces *spaces);

// Drops the cached frames of every process: all, or those of code that a JIT map names.
void address_spaces_drop_frames(AddressSpaces *spaces, bool only_jit);
