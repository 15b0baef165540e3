// The memory of one process, from its fork or exec to its next exec or its end. Records tell what
// was mapped while we watched, and /proc tells the rest.
#pragma once

#include "host/resolve/regions.h"

#include <stdatomic.h>

typedef struct AddressSpace {
    pid_t pid;
    _Atomic pid_t tid; // of a thread that ran lately: /proc/PID is empty once the main one exits
    _Atomic int64_t ended_ns; // when the pid came to mean something else
    atomic_bool has_jit_map;
    _Atomic int64_t next_report_us; // of its interpreter
    struct AddressSpace *founder;   // the oldest one that it was forked from; may be NULL

    // These belong to the resolver's thread.
    Regions *recorded;
    bool is_recorded_whole; // since its exec
    uint64_t layout;        // a number that changes with its regions; 0 until one is needed
    GHashTable *frames;     // may be NULL
    GArray *jit_addresses;  // of the frames that may be of JIT code; may be NULL
    bool has_exited;
    unsigned idle_sweeps;
    int64_t idle_since_us;

    // The last reading of /proc, under a lock.
    Regions *listed;
    int64_t listed_ns;
} AddressSpace;

// PARENT may be NULL.
AddressSpace *address_space_new(pid_t pid, AddressSpace *parent);
AddressSpace *address_space_ref(AddressSpace *space);
void address_space_unref(AddressSpace *space);

// Whether the address is known not to be code. It never waits.
bool address_space_rules_out(AddressSpace *space, uint64_t address);

// A JIT compiler replaces code without a record, so a frame that may be of such code serves only
// one interval. Tell of each new frame, and drop them as the interval ends.
bool address_space_may_be_jit(AddressSpace *space, uint64_t address);
void address_space_note_frame(AddressSpace *space, uint64_t address);
void address_space_drop_jit_frames(AddressSpace *space);

// What /proc lists for the process, or if that has gone for its founder. Reading waits for the
// process's mmap lock, and is done again only if the last reading lacks ADDRESS and is old. By
// READ_NS the pid may have exec'd, which only later records can tell: see listing_is_true().
typedef struct {
    Regions *regions;
    AddressSpace *source; // lasts as long as the space asked about
    int64_t read_ns;
} Listing;

Listing address_space_list(AddressSpace *space, uint64_t address);

// Meaningful once the records up to its time have been given.
bool listing_is_true(const Listing *listing);
