#include "host/import/tracepoint.h"

#include <string.h>

#define KIND(kind) (1u << (kind))
#define WAKES (KIND(TRACE_WAKING) | KIND(TRACE_WAKEUP) | KIND(TRACE_WAKEUP_NEW))

static const struct {
    unsigned kinds;
    TracepointField field;
    const char *name;
    bool is_optional;
} wanted[] = {
    { ~0u, FIELD_OWN_TID, "common_pid" },
    { KIND(TRACE_SWITCH), FIELD_OWN_TID, "prev_pid" },
    { KIND(TRACE_SWITCH), FIELD_OWN_COMM, "prev_comm" },
    { KIND(TRACE_SWITCH), FIELD_STATE, "prev_state" },
    { KIND(TRACE_SWITCH), FIELD_COMM, "next_comm" },
    { KIND(TRACE_SWITCH), FIELD_TID, "next_pid" },
    { WAKES | KIND(TRACE_MIGRATE), FIELD_COMM, "comm" },
    { WAKES | KIND(TRACE_MIGRATE), FIELD_TID, "pid" },
    { WAKES, FIELD_CONTEXT, "common_flags", true },
    { WAKES, FIELD_CPU, "target_cpu" },
    { KIND(TRACE_MIGRATE), FIELD_CPU, "dest_cpu" },
    { KIND(TRACE_KVM_ENTRY) | KIND(TRACE_KVM_EXIT), FIELD_VCPU_ID, "vcpu_id", true },
    { KIND(TRACE_KVM_FPU), FIELD_FLAG, "load" },
    { KIND(TRACE_KVM_VCPU_WAKEUP), FIELD_LENGTH_NS, "ns" },
    { KIND(TRACE_KVM_PIO), FIELD_ADDRESS, "port" },
    { KIND(TRACE_KVM_MMIO) | KIND(TRACE_KVM_FAST_MMIO), FIELD_ADDRESS, "gpa" },
    { KIND(TRACE_KVM_MMIO), FIELD_FLAG, "type" },
    { KIND(TRACE_KVM_MSR), FIELD_ADDRESS, "ecx" },
};

static bool is_text(TracepointField field)
{
    return field == FIELD_OWN_COMM || field == FIELD_COMM;
}

static bool format_has(const TracepointFormat *format, const char *name)
{
    return format->find(format->data, name, &(FormatField){ 0 });
}

static bool bind_field(Tracepoint *tracepoint, TracepointField field,
                       const TracepointFormat *format, const char *name, GError **error)
{
    FormatField found;
    if (!format->find(format->data, name, &found)) {
        g_set_error(error, IMPORT_ERROR, 0, "the format of %s has no field %s", format->name, name);
        return false;
    }
    int size = found.size;
    bool is_number = (size == 1 || size == 2 || size == 4 || size == 8) && found.is_plain;
    bool is_string = found.is_dynamic ? size == 4 : size > 0 && size <= UINT16_MAX;
    if (found.offset < 0 || found.offset > UINT16_MAX ||
        !(is_text(field) ? is_string : is_number)) {
        g_set_error(error, IMPORT_ERROR, 0, "in the format of %s, the field %s is not %s",
                    format->name, name, is_text(field) ? "text" : "a number");
        return false;
    }
    tracepoint->fields[field] = (FieldPlace){ found.offset, size, found.is_dynamic };
    return true;
}

static bool bind_exit(Tracepoint *tracepoint, const TracepointFormat *format, GError **error)
{
    if (format_has(format, "esr_ec"))
        return bind_field(tracepoint, FIELD_REASON, format, "ret", error) &&
               bind_field(tracepoint, FIELD_ARM_CLASS, format, "esr_ec", error);
    if (format_has(format, "vcpu_pc")) // an older arm64
        return bind_field(tracepoint, FIELD_ARM_CLASS, format, "exit_reason", error) &&
               (!format_has(format, "idx") ||
                bind_field(tracepoint, FIELD_REASON, format, "idx", error));
    return bind_field(tracepoint, FIELD_REASON, format, "exit_reason", error) &&
           bind_field(tracepoint, FIELD_ISA, format, "isa", error);
}

bool tracepoint_bind(Tracepoint *tracepoint, const TracepointFormat *format, GError **error)
{
    *tracepoint = (Tracepoint){
        .kind = trace_kind_of(format->name, strlen(format->name)),
        .is_big_endian = format->is_big_endian,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
        if (!(wanted[i].kinds & KIND(tracepoint->kind)))
            continue;
        if (wanted[i].is_optional && !format_has(format, wanted[i].name))
            continue;
        if (!bind_field(tracepoint, wanted[i].field, format, wanted[i].name, error))
            return false;
    }
    return tracepoint->kind != TRACE_KVM_EXIT || bind_exit(tracepoint, format, error);
}

typedef struct {
    const Tracepoint *tracepoint;
    const uint8_t *bytes;
    size_t size;
} Record;

static bool has(const Record *record, TracepointField field)
{
    return record->tracepoint->fields[field].size > 0;
}

static uint64_t number(const Record *record, TracepointField field)
{
    FieldPlace place = record->tracepoint->fields[field];
    const uint8_t *bytes = record->bytes + place.offset;
    uint64_t value = 0;
    for (unsigned i = 0; i < place.size; i++)
        value = value << 8 | bytes[record->tracepoint->is_big_endian ? i : place.size - 1 - i];
    return value;
}

static void read_comm(const Record *record, TracepointField field, TraceThread *thread)
{
    FieldPlace place = record->tracepoint->fields[field];
    if (place.is_dynamic) {
        uint32_t location = number(record, field);
        place = (FieldPlace){ .offset = location & 0xffff, .size = location >> 16 };
    }
    if ((size_t)place.offset + place.size <= record->size)
        trace_thread_set_comm(thread, (const char *)record->bytes + place.offset, place.size);
}

static int32_t vcpu_id(const Record *record)
{
    return has(record, FIELD_VCPU_ID) ? (int32_t)number(record, FIELD_VCPU_ID) : TRACE_UNKNOWN;
}

static void decode_sched(const Record *record, TraceEvent *event)
{
    enum {
        INTERRUPT_FLAGS = 0x08 | 0x10 | 0x40, // TRACE_FLAG_HARDIRQ, _SOFTIRQ and _NMI
    };
    event->is_threads_own =
        has(record, FIELD_CONTEXT) && !(number(record, FIELD_CONTEXT) & INTERRUPT_FLAGS);
    event->sched.thread = (TraceThread){ .tid = number(record, FIELD_TID), .pid = TRACE_UNKNOWN };
    read_comm(record, FIELD_COMM, &event->sched.thread);
    if (event->kind == TRACE_SWITCH) {
        read_comm(record, FIELD_OWN_COMM, &event->current);
        event->sched.state = trace_state_from_bits(number(record, FIELD_STATE));
    } else {
        event->sched.cpu = number(record, FIELD_CPU);
    }
}

bool tracepoint_decode(const Tracepoint *tracepoint, const void *bytes, size_t size,
                       TraceEvent *event)
{
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        if ((size_t)tracepoint->fields[i].offset + tracepoint->fields[i].size > size)
            return false;
    }
    const Record *record = &(Record){ tracepoint, bytes, size };
    event->kind = tracepoint->kind;
    event->current.tid = number(record, FIELD_OWN_TID);
    if (has(record, FIELD_TID)) {
        decode_sched(record, event);
    } else if (event->kind == TRACE_KVM_ENTRY) {
        event->vcpu_id = vcpu_id(record);
    } else if (event->kind == TRACE_KVM_EXIT) {
        event->exit = (TraceExit){
            .vcpu_id = vcpu_id(record),
            .isa = has(record, FIELD_ISA) ? number(record, FIELD_ISA) : TRACE_ISA_ARM64,
            .code = has(record, FIELD_REASON) ? number(record, FIELD_REASON) : TRACE_ARM_TRAP,
            .arm_class = number(record, FIELD_ARM_CLASS),
        };
    } else if (event->kind == TRACE_KVM_FPU) {
        event->fpu_is_loaded = number(record, FIELD_FLAG);
    } else if (event->kind == TRACE_KVM_VCPU_WAKEUP) {
        event->halt_ns = number(record, FIELD_LENGTH_NS) & INT64_MAX;
    } else if (trace_is_access(event->kind)) {
        event->access = (TraceAccess){
            .kind = trace_access_kind(event->kind),
            .address = number(record, FIELD_ADDRESS),
            .is_repeated = has(record, FIELD_FLAG) &&
                           number(record, FIELD_FLAG) == KVM_TRACE_MMIO_READ_UNSATISFIED,
        };
    }
    return true;
}
