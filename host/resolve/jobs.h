// What the resolver's thread hands to the threads that open and read files.
#pragma once

#include "host/recording/writer.h"
#include "host/resolve/address_space.h"
#include "host/resolve/found_interpreter.h"
#include "host/resolve/kernel_modules.h"
#include "symbols/symbolizer.h"

// A frame to be named.
typedef struct {
    RowId frame;
    uint64_t address;
    AddressSpace *space;    // NULL in the kernel
    Region region;          // with no backing while it is not known
    Listing listing;        // where the region came from, if not from a record
    KernelModules *modules; // in the running kernel, those loaded at the sample
} FrameJob;

void frame_job_free(FrameJob *job);

// A stack to be unwound. Both sides hold it, counted with g_atomic_rc_box.
typedef struct {
    AddressSpace *space;
    Regions *recorded; // as of the sample
    bool is_recorded_whole;
    UserState state; // it owns the stack's bytes and the chain
    RowId tenant;
    ProcessKeys keys;
    Unwound result;
    atomic_bool is_done;
    GHashTable *jit_frames; // the resolver's own: ids by address, or NULL
} UnwindJob;

// Takes over the stack's bytes, and copies the chain.
UnwindJob *unwind_job_new(AddressSpace *space, UserState state);
void unwind_job_unref(UnwindJob *job);

// What all those threads share. One that hangs in a file system outlives the resolver and the
// writer, so this is counted with g_atomic_rc_box, and the writer can be taken away.
typedef struct {
    char **debug_dirs;
    bool is_offline;
    atomic_int spare_descriptors; // how many more may be held from one batch to the next
    atomic_uint warnings;         // in this epoch
    GRWLock lock;
    Writer *writer;

    // See resolver_watch_interpreters(). Other threads only look whether there is a function.
    InterpreterFunc *_Atomic on_interpreter;
    void *interpreter_data;

    // Records tell of BPF programs as they come and go, so kallsyms is believed only of the others.
    GMutex programs_lock;
    GHashTable *recorded_programs; // the set of their addresses
    atomic_uint record_losses;

    // Offline, and set before the first batch.
    GHashTable *build_ids; // by path
    char *kernel_build_id;
    char *kernel_symbol;
    uint64_t kernel_address;
    Regions *traced_modules; // the path of each is the module's name

    // Offline, and under the lock: see resolver_missing_files().
    GHashTable *missing_files;
} Naming;

Naming *naming_new(Writer *writer, char *const *debug_dirs, bool is_offline);
void naming_unref(Naming *naming);

// Call it once the program has opened all that it needs for itself.
void naming_count_spare_descriptors(Naming *naming);

// NULL once the writer is taken away. Give it back soon, and without touching any file.
Writer *naming_borrow_writer(Naming *naming);
void naming_return_writer(Naming *naming);
void naming_take_writer(Naming *naming);

// Stores a warning that the names from a file are missing.
void naming_warn(Naming *naming, RowId tenant, const GError *error);

// Offline: notes that the file which the trace had at PATH is not here. BUILD_ID may be NULL.
void naming_miss_file(Naming *naming, const char *path, const char *build_id);

// The work that has gathered for one tenant.
typedef struct {
    Naming *naming;
    Symbolizer *symbolizer; // the thread's own
    GPtrArray *frames;      // the new jobs, of which the callee may steal any
    GPtrArray *unwinds;
    int64_t records_until_ns;
    int64_t epoch;
    bool is_naming_due; // else only what cannot wait is done
} Batch;
