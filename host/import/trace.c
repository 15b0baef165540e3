#include "host/import/trace.h"

#include <string.h>

static const char *const tracepoint_names[] = {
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
    [TRACE_KVM_PIO] = "kvm_pio",
    [TRACE_KVM_MMIO] = "kvm_mmio",
    [TRACE_KVM_FAST_MMIO] = "kvm_fast_mmio",
    [TRACE_KVM_MSR] = "kvm_msr",
};

void trace_event_keep(TraceEvent *event)
{
    TraceSample *sample = &event->sample;
    if (event->kind == TRACE_SAMPLE) {
        sample->chain = g_memdup2(sample->chain, sample->chain_length * sizeof(uint64_t));
        sample->frames = g_memdup2(sample->frames, sample->frame_count * sizeof(TraceFrame));
        sample->user_registers = g_memdup2(
            sample->user_registers, __builtin_popcountll(sample->user_mask) * sizeof(uint64_t));
        sample->user_stack = g_memdup2(sample->user_stack, sample->user_stack_size);
    } else if (event->kind >= TRACE_MAP && event->kind <= TRACE_KERNEL_SYMBOL) {
        event->map.path = g_ref_string_new_intern(event->map.path);
    } else if (event->kind == TRACE_CGROUP) {
        event->cgroup_path = g_strdup(event->cgroup_path);
    }
}

void trace_event_clear(TraceEvent *event)
{
    if (event->kind == TRACE_SAMPLE) {
        g_free((void *)event->sample.chain);
        g_free((void *)event->sample.frames);
        g_free((void *)event->sample.user_registers);
        g_free((void *)event->sample.user_stack);
    } else if (event->kind >= TRACE_MAP && event->kind <= TRACE_KERNEL_SYMBOL) {
        g_ref_string_release((char *)event->map.path);
    } else if (event->kind == TRACE_CGROUP) {
        g_free((void *)event->cgroup_path);
    }
}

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
        UNINTERRUPTIBLE = 0x2,
        STOP_BITS = 0xc,
        EXIT_BITS = 0x30,
        OLD_NO_LOAD = 0x400, // marks an idle kernel thread, until Linux 4.14
    };
    if (bits & EXIT_BITS)
        return TRACE_DEAD;
    if (bits & STOP_BITS)
        return TRACE_STOPPED;
    if (bits & UNINTERRUPTIBLE && !(bits & OLD_NO_LOAD))
        return TRACE_BLOCKED;
    return bits & SLEEP_BITS ? TRACE_ASLEEP : TRACE_RUNNABLE;
}

TraceKind trace_kind_of(const char *name, size_t length)
{
    for (TraceKind kind = TRACE_SWITCH; kind < G_N_ELEMENTS(tracepoint_names); kind++) {
        const char *known = tracepoint_names[kind];
        if (strlen(known) == length && memcmp(known, name, length) == 0)
            return kind;
    }
    return TRACE_OTHER;
}

bool trace_kind_starts_with(const char *text)
{
    for (TraceKind kind = TRACE_SWITCH; kind < G_N_ELEMENTS(tracepoint_names); kind++) {
        if (g_str_has_prefix(tracepoint_names[kind], text))
            return true;
    }
    return false;
}

char *trace_kernel_module_name(const char *path)
{
    const char *name = path + 1, *end = NULL;
    if (*path == '[' && !strstr(path, "kernel.")) {
        end = strchr(name, ']');
    } else if (*path == '/') {
        name = strrchr(path, '/') + 1;
        end = g_str_has_suffix(name, ".ko") ? strrchr(name, '.') : strstr(name, ".ko.");
    }
    return end ? g_strdelimit(g_strndup(name, end - name), "-", '_') : NULL;
}
