// Turns raw addresses into the module, frame and stack rows of a recording.
//
// One thread makes all these calls, and none of them waits for a tenant: ids come at once, and
// other threads put the names about a second later. Ids are valid for the writer's current epoch.
#pragma once

#include "host/recording/writer.h"
#include "host/resolve/found_interpreter.h"
#include "host/resolve/kernel_modules.h"
#include "symbols/user_state.h"

#include <sys/types.h>

typedef struct Resolver Resolver;

// For this host, now. What no record has told is read from /proc.
Resolver *resolver_new(Writer *writer, char *const *debug_dirs);

// For a trace made at another time or place. It never reads /proc/PID, trusts a file only if its
// build id is the trace's or, given an inode, if it is unchanged since the time of its mapping, and
// names nothing before resolver_finish().
Resolver *resolver_new_offline(Writer *writer, char *const *debug_dirs);

void resolver_free(Resolver *resolver);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Resolver, resolver_free)

// Records. Give them in order of time with the samples, or at least before the samples that follow
// them. Times are CLOCK_MONOTONIC. A pid is a process's, on the host.

// An executable mapping, as in PERF_RECORD_MMAP2.
typedef struct {
    pid_t pid;
    int64_t time_ns;
    uint64_t start;
    uint64_t size;
    uint64_t file_offset;
    const char *path;     // or "//anon", "[vdso]" and the like
    dev_t device;         // live, ask perf for the device and inode, not for the build id
    uint64_t inode;       // 0 if unknown
    const char *build_id; // in hexadecimal, or NULL
} MapRecord;

void resolver_map(Resolver *resolver, const MapRecord *record);
void resolver_fork(Resolver *resolver, pid_t parent, pid_t child, int64_t time_ns); // not threads
void resolver_exec(Resolver *resolver, pid_t pid, int64_t time_ns);
void resolver_exit(Resolver *resolver, pid_t pid); // of the main thread

// PERF_RECORD_KSYMBOL: a BPF program or trampoline has come, or with no NAME has gone.
void resolver_kernel_symbol(Resolver *resolver, uint64_t address, uint32_t size, const char *name);

// Live: the modules that are loaded from now on. Code in any other gets no name.
void resolver_set_modules(Resolver *resolver, KernelModules *modules);

// Records were lost, so what was learnt from them may be out of date.
void resolver_lose_records(Resolver *resolver);

// Offline: the build id of the file at PATH, for mappings that came without one.
void resolver_set_build_id(Resolver *resolver, const char *path, const char *build_id);

// Offline: the traced kernel, in which SYMBOL (such as _text) lay at ADDRESS. It is named if the
// running kernel, or a vmlinux among the debug files, has that build id.
void resolver_set_kernel(Resolver *resolver, const char *build_id, const char *symbol,
                         uint64_t address);

// Offline: a module of the traced kernel, by its name without brackets.
void resolver_kernel_module(Resolver *resolver, uint64_t address, uint64_t size, const char *name);

// Offline, after resolver_finish(): the sampled files that are not here, or cannot be shown to be.
// It maps each path to the trace's build id for it, or to NULL. The kernel's path is "[kernel]".
GHashTable *resolver_missing_files(const Resolver *resolver);

// Stacks. Chains are innermost first, without perf's context markers. The first address of a chain
// is an instruction's; the others are return addresses, and are stored less one, inside the call.
// With no addresses at all the stack is 0.

typedef struct {
    RowId tenant;
    pid_t pid;
    pid_t tid;
    Chain kernel;
    Chain user;
    // These serve only a stack that is unwound, live.
    ProcessKeys keys;
    GBytes *interpreted; // the items of interpreted_stack.h, or NULL
} HostStack;

// A user stack that is known to be cut short gets the cut frame as its outermost, and is counted in
// `quality`.
RowId resolver_host_stack(Resolver *resolver, const HostStack *stack);

// The same, but the user stack is unwound from STATE, with the user chain to help. It takes over
// STATE, as user_state_free() would, and copies the rest. The receiver is called exactly once, on
// this thread: from this call if the stack is a known one or the backlog is full, else from a later
// one that says so.
typedef struct {
    bool (*wants)(void *data);             // asked just before the stack's rows are made
    void (*take)(RowId stack, void *data); // 0 if it was not wanted
    void *data;
} StackReceiver;
void resolver_unwind(Resolver *resolver, const HostStack *stack, UserState *state,
                     StackReceiver receiver);

// Offline: the same, at once. STATE stays the caller's.
RowId resolver_unwind_traced(Resolver *resolver, const HostStack *stack, const UserState *state);

// After resolver_flush(): waits for at most TIMEOUT_US, and hands over the stacks that are
// ready.
void resolver_await_unwinding(Resolver *resolver, int64_t timeout_us);

// Waits, for a bounded time, until every stack is handed over. Call it before the last rows.
void resolver_finish_unwinding(Resolver *resolver);

// From now on FUNC, which may be NULL, is told of the interpreters that unwound stacks pass
// through. It is called from the default main context.
void resolver_watch_interpreters(Resolver *resolver, InterpreterFunc *func, void *data);

// The stack of any FRAME, such as a guest's, called from the stack CALLER (0 for none).
RowId resolver_push(Resolver *resolver, RowId caller, RowId frame);

// The frame "[truncated]", which stands for callers that could not be found. SPACE is as in the
// table `frame`.
RowId resolver_cut_frame(Resolver *resolver, const char *space);

// Pacing.

// Call it after each drain of the rings: every record before UNTIL_NS has been given. The files of
// new frames are then opened, so the sooner it comes, the more short-lived processes get names.
// It hands over the stacks that have been unwound.
void resolver_flush(Resolver *resolver, int64_t until_ns);

// Once an interval: starts naming the new frames, and forgets processes that are gone.
void resolver_tick(Resolver *resolver);

// Names all that is left. It gives up, with a warning, on a tenant whose files do not answer.
void resolver_finish(Resolver *resolver);
