#include "host/collect/import/trace.h"

#include <string.h>

void trace_warn(TraceSink *sink, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    sink->warn(sink, text);
}

void trace_thread_set_comm(TraceThread *thread, const char *comm, size_t length)
{
    memset(thread->comm, 0, sizeof thread->comm);
    memcpy(thread->comm, comm, strnlen(comm, MIN(length, sizeof thread->comm - 1)));
}

// The bit that marks preemption has moved several times, but has always been above the low byte.
TraceState trace_state_from_bits(uint64_t bits)
{
    enum {
        SLEEP_BITS = 0xff,
        EXIT_BITS = 0x30
    };
    if (bits & EXIT_BITS)
        return TRACE_DEAD;
    return bits & SLEEP_BITS ? TRACE_ASLEEP : TRACE_RUNNABLE;
}

TraceKind trace_kind_of(const char *name, size_t length)
{
    static const char *const names[] = {
        [TRACE_SWITCH] = "sched_switch",
        [TRACE_WAKING] = "sched_waking",
        [TRACE_WAKEUP] = "sched_wakeup",
        [TRACE_WAKEUP_NEW] = "sched_wakeup_new",
        [TRACE_MIGRATE] = "sched_migrate_task",
        [TRACE_KVM_ENTRY] = "kvm_entry",
        [TRACE_KVM_EXIT] = "kvm_exit",
        [TRACE_KVM_USERSPACE_EXIT] = "kvm_userspace_exit",
        [TRACE_KVM_FPU] = "kvm_fpu",
        [TRACE_KVM_VCPU_WAKEUP] = "kvm_vcpu_wakeup",
    };
    for (TraceKind kind = TRACE_SWITCH; kind < G_N_ELEMENTS(names); kind++) {
        if (strlen(names[kind]) == length && memcmp(names[kind], name, length) == 0)
            return kind;
    }
    return TRACE_OTHER;
}
