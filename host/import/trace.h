// What the readers of other tools' files have in common: each turns its file into these events, in
// order of time, and hands them to a sink.
#pragma once

#include "host/ledger/access.h"
#include "host/recording/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define IMPORT_ERROR (g_quark_from_static_string("virtprof-import"))

enum {
    IMPORT_ERROR_FAILED,
    IMPORT_ERROR_FOREIGN, // the file is no trace at all
};

enum {
    TRACE_COMM_SIZE = 16,
    TRACE_REASON_SIZE = 48,
    TRACE_MAX_CPUS = 8192,
    TRACE_MAX_DEPTH = 1024, // of a stack
    TRACE_UNKNOWN = -1,     // for a CPU, a PID or a vCPU's id
};

typedef enum {
    TRACE_OTHER, // shows only that the current thread was running
    TRACE_SWITCH,
    TRACE_WAKING, // comes a little before TRACE_WAKEUP, and stands in for it where that is absent
    TRACE_WAKEUP,
    TRACE_WAKEUP_NEW,
    TRACE_MIGRATE,
    TRACE_KVM_ENTRY,
    TRACE_KVM_EXIT,
    TRACE_KVM_USERSPACE_EXIT,
    TRACE_KVM_FPU,
    TRACE_KVM_VCPU_WAKEUP,
    TRACE_KVM_PIO, // these four have an access
    TRACE_KVM_MMIO,
    TRACE_KVM_FAST_MMIO,
    TRACE_KVM_MSR,
    TRACE_LOST,
    TRACE_SAMPLE,
    // The rest only describe threads and their code, and may have no time.
    TRACE_FORK,
    TRACE_COMM,
    TRACE_EXIT,
    TRACE_MAP,
    TRACE_BUILD_ID,      // a map with only its path and build id
    TRACE_KERNEL_SYMBOL, // a map of a BPF program, whose path is its name, or empty once it is gone
    TRACE_CGROUP,
    TRACE_NAMESPACES,
    TRACE_KIND_COUNT,
} TraceKind;

// How much of its host a trace covers. Where several apply, the last says the most.
typedef enum {
    TRACE_SCOPE_WHOLE,
    TRACE_SCOPE_WRAPPED, // all of it, but each CPU only from the oldest event that its buffer kept
    TRACE_SCOPE_NO_CPUS, // its events do not say on which CPU they happened
    TRACE_SCOPE_CUT,     // some CPUs end early
    TRACE_SCOPE_CPUS,
    TRACE_SCOPE_FILTERED,
    TRACE_SCOPE_THREADS,
} TraceScope;

typedef struct {
    int32_t tid;                // or TRACE_UNKNOWN
    int32_t pid;                // or TRACE_UNKNOWN
    char comm[TRACE_COMM_SIZE]; // empty where the event does not say
} TraceThread;

typedef enum {
    TRACE_RUNNABLE,
    TRACE_ASLEEP,
    TRACE_BLOCKED, // uninterruptibly
    TRACE_STOPPED,
    TRACE_DEAD,
} TraceState;

// The first two are the kernel's own numbers.
typedef enum {
    TRACE_ISA_VMX = 1,
    TRACE_ISA_SVM = 2,
    TRACE_ISA_ARM64,
    TRACE_ISA_SPELLED, // the file has a name, and no number
} TraceIsa;

enum {
    TRACE_ARM_TRAP = 2, // the kind of exception that has a class
};

typedef struct {
    int32_t vcpu_id;
    TraceIsa isa;
    uint32_t code;      // on arm64, the kind of exception
    uint32_t arm_class; // of a trap
    char spelling[TRACE_REASON_SIZE];
} TraceExit;

typedef struct {
    AccessKind kind;
    uint64_t address;
    bool is_repeated; // it will be traced again, once the VMM has served it
} TraceAccess;

// A frame that the other tool has named. Its texts are interned, or NULL where unknown.
typedef struct {
    uint64_t address;
    const char *function;
    const char *path;
    bool has_file; // the text has that field, though the path may be unknown
    bool is_kernel;
} TraceFrame;

typedef struct {
    const char *event; // its name, interned
    uint64_t period;   // how many of the event it stands for; 0 if unknown
    bool is_guest;
    bool is_kernel; // as perf flagged it, which for a guest may be wrong
    uint64_t address;
    const void *chain; // 64-bit addresses and PERF_CONTEXT_ markers, perhaps unaligned
    size_t chain_length;
    const TraceFrame *frames; // in place of a chain, innermost first
    size_t frame_count;
    // What perf copied for unwinding: a word for each bit of the mask, and the stack. Else NULL.
    const void *user_registers;
    uint64_t user_abi;
    uint64_t user_mask;
    const void *user_stack;
    size_t user_stack_size;
} TraceSample;

typedef struct {
    bool is_kernel;
    uint64_t start;
    uint64_t size;
    uint64_t file_offset;
    uint64_t device;
    uint64_t inode; // 0 if unknown
    const char *path;
    char build_id[41]; // in hexadecimal, or empty
} TraceMap;

// Its pointers hold only during the call to the sink.
typedef struct {
    TraceKind kind;
    int32_t cpu;
    int64_t time_ns;
    TraceThread current;
    bool is_threads_own; // the file shows that it was made outside any interrupt
    uint64_t cgroup_id;  // of the current thread, or 0
    union {
        struct {
            TraceThread thread; // the next one, the one woken or moved, or the parent of a fork
            TraceState state;   // in which a switch leaves the current thread
            int32_t cpu;        // to which the thread goes
        } sched;
        TraceExit exit;
        TraceAccess access;
        int32_t vcpu_id;
        bool fpu_is_loaded;
        int64_t halt_ns;
        struct {
            uint64_t count;       // 0 where the file does not say
            bool was_overwritten; // by newer events, as ftrace's are
        } lost;
        TraceSample sample;
        bool is_exec;
        TraceMap map;
        const char *cgroup_path;
        uint64_t pid_namespace;
    };
} TraceEvent;

typedef struct TraceSink {
    // Returning false ends the reading, which then succeeds: the sink keeps its own errors.
    bool (*event)(struct TraceSink *sink, const TraceEvent *event);
    // The file was recorded with events of this kind on, though it may hold none.
    void (*expect)(struct TraceSink *sink, TraceKind kind);
    // The file covers less than the whole host. This comes before the events that it bears on.
    void (*narrow)(struct TraceSink *sink, TraceScope scope);
    // How many CPUs the host had, of which some may have no events.
    void (*count_cpus)(struct TraceSink *sink, uint32_t count);
    // A fact about the traced host, under its key in the recording's `meta`.
    void (*describe)(struct TraceSink *sink, const char *key, const char *text);
    void (*warn)(struct TraceSink *sink, const char *text);
    // Where a reader interns the texts of samples, which must outlast it.
    GStringChunk *names;
} TraceSink;

static inline bool trace_is_cpu(int32_t cpu)
{
    return cpu >= 0 && cpu < TRACE_MAX_CPUS;
}

static inline bool trace_is_access(TraceKind kind)
{
    return kind >= TRACE_KVM_PIO && kind <= TRACE_KVM_MSR;
}

static inline AccessKind trace_access_kind(TraceKind kind)
{
    return kind == TRACE_KVM_PIO ? ACCESS_PORT : kind == TRACE_KVM_MSR ? ACCESS_MSR : ACCESS_MMIO;
}

// Makes an event outlast the call to the sink, until it is cleared.
void trace_event_keep(TraceEvent *event);
void trace_event_clear(TraceEvent *event);

void trace_warn(TraceSink *sink, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Copies at most LENGTH bytes of COMM, which need not end with a NUL.
void trace_thread_set_comm(TraceThread *thread, const char *comm, size_t length);

// From the number in a sched_switch record.
TraceState trace_state_from_bits(uint64_t bits);

// TRACE_OTHER for a tracepoint that we have no use for. NAME need not end with a NUL.
TraceKind trace_kind_of(const char *name, size_t length);

// Whether TEXT is how the name of such a tracepoint begins.
bool trace_kind_starts_with(const char *text);

// "kvm_amd", from perf's "[kvm_amd]" or ".../kvm-amd.ko.xz". NULL for anything but a module.
char *trace_kernel_module_name(const char *path);
