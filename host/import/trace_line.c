// A thread picks its own name, and so can put text that looks like a field into a line. But the
// name has at most 15 bytes, so we always match a longer run of text than that.
#include "host/import/trace_line.h"

#include "host/import/line_head.h"
#include "host/import/line_scan.h"
#include "host/import/perf_script_sample.h"

static bool take_priority(const char **at)
{
    int64_t priority;
    take(at, "-");
    return take_number(at, &priority);
}

// The number, in any base, that follows KEY somewhere in TEXT.
static bool find_number(const char *text, const char *key, uint64_t *value)
{
    const char *at = strstr(text, key);
    if (!at || !g_ascii_isdigit(at[strlen(key)]))
        return false;
    at += strlen(key);
    *value = g_ascii_strtoull(at, NULL, g_str_has_prefix(at, "0x") ? 16 : 10);
    return true;
}

// Reads a thread's name and TID, in one of the spellings below:
//
//     prev_comm=spin prev_pid=1623 prev_prio=120
//     spin:1623 [120]
//     task spin:1623 [120]
typedef struct {
    const char *comm, *tid, *priority, *end;
} ThreadSpelling;

static const ThreadSpelling previous = { "prev_comm=", " prev_pid=", " prev_prio=", "" };
static const ThreadSpelling next = { "next_comm=", " next_pid=", " next_prio=", "" };
static const ThreadSpelling subject = { "comm=", " pid=", " prio=", "" };
static const ThreadSpelling compact = { "", ":", " [", "]" };
static const ThreadSpelling oldest = { "task ", ":", " [", "]" };

static bool take_thread_as(const char **at, const ThreadSpelling *spelling, TraceThread *thread)
{
    const char *comm = *at;
    if (!take(&comm, spelling->comm))
        return false;
    // The last match within reach is the true one, since the name may hold an earlier one.
    for (size_t length = strnlen(comm, TRACE_COMM_SIZE - 1) + 1; length--;) {
        const char *rest = comm + length;
        if (*rest == spelling->tid[0] && take(&rest, spelling->tid) &&
            take_id(&rest, &thread->tid) && take(&rest, spelling->priority) &&
            take_priority(&rest) && take(&rest, spelling->end)) {
            trace_thread_set_comm(thread, comm, length);
            *at = rest;
            return true;
        }
    }
    return false;
}

static bool take_thread(const char **at, const ThreadSpelling *spelling, TraceThread *thread)
{
    return take_thread_as(at, spelling, thread) || take_thread_as(at, &oldest, thread) ||
           take_thread_as(at, &compact, thread);
}

// The compact spelling of a switch is short enough for both its threads to be within reach.
static bool take_compact_previous(const char **at, TraceThread *thread)
{
    const char *arrow = strstr(*at, " ==> ");
    if (!arrow)
        return false;
    g_autofree char *half = g_strndup(*at, arrow - *at);
    const char *rest = half;
    if (!take_thread_as(&rest, &oldest, thread) && !take_thread_as(&rest, &compact, thread))
        return false;
    *at += rest - half;
    return true;
}

static TraceState take_state(const char **at)
{
    take(at, "(");
    const char *letters = *at;
    *at += word_length(letters);
    uint64_t bits;
    if (find_number(letters, "", &bits))
        return trace_state_from_bits(bits);
    if (letters[0] == 'R')
        return TRACE_RUNNABLE;
    if (letters[0] == 'D' && !memchr(letters, 'N', *at - letters))
        return TRACE_BLOCKED;
    if (letters[0] == 'T' || letters[0] == 't')
        return TRACE_STOPPED;
    return letters[0] == 'X' || letters[0] == 'Z' || letters[0] == 'x' ? TRACE_DEAD : TRACE_ASLEEP;
}

static bool parse_switch(const char *at, TraceEvent *event)
{
    if (!take_thread_as(&at, &previous, &event->current) &&
        !take_compact_previous(&at, &event->current))
        return false;
    skip_spaces(&at);
    take(&at, "prev_state=");
    event->sched.state = take_state(&at);
    skip_spaces(&at);
    take(&at, "==> ");
    return take_thread(&at, &next, &event->sched.thread);
}

static bool parse_move(const char *at, TraceEvent *event)
{
    uint64_t cpu;
    if (!take_thread(&at, &subject, &event->sched.thread))
        return false;
    if (!find_number(at, "target_cpu=", &cpu) && !find_number(at, "dest_cpu=", &cpu) &&
        !find_number(at, "CPU:", &cpu) && !find_number(at, " [", &cpu))
        return false;
    event->sched.cpu = (int32_t)MIN(cpu, TRACE_MAX_CPUS);
    return true;
}

static int32_t find_vcpu_id(const char *body)
{
    uint64_t id;
    bool found = find_number(body, "vcpu ", &id) || find_number(body, "vcpu_id=", &id);
    return found && id <= INT32_MAX ? (int32_t)id : TRACE_UNKNOWN;
}

// As in "TRAP: HSR_EC: 0x0001 (WFx), PC: 0xffff8000080e2a4c". Old kernels have only the class.
static bool parse_arm_exit(const char *body, TraceExit *exit)
{
    static const char *const kinds[] = { "IRQ:", "SERROR:", "TRAP:", "HYP_GONE:" };
    uint64_t arm_class;
    if (!find_number(body, "HSR_EC: ", &arm_class) || !strpbrk(body, "(,"))
        return false;
    exit->isa = TRACE_ISA_ARM64;
    exit->arm_class = arm_class;
    for (exit->code = 0; exit->code < G_N_ELEMENTS(kinds); exit->code++) {
        if (g_str_has_prefix(body, kinds[exit->code]))
            return true;
    }
    bool is_old = g_str_has_prefix(body, "HSR_EC: ");
    exit->code = is_old ? TRACE_ARM_TRAP : g_ascii_strtoull(body, NULL, 16);
    return is_old || g_str_has_prefix(body, "0x");
}

// The fields of arm64's exit have had three sets of names.
static bool parse_raw_arm_exit(const char *body, TraceExit *exit)
{
    uint64_t code = TRACE_ARM_TRAP, arm_class;
    if (!strstr(body, "esr_ec=") && !strstr(body, " vcpu_pc="))
        return false;
    if (!find_number(body, "esr_ec=", &arm_class) && !find_number(body, "exit_reason=", &arm_class))
        return false;
    if (!find_number(body, "ret=", &code))
        find_number(body, "idx=", &code);
    exit->isa = TRACE_ISA_ARM64;
    exit->code = code;
    exit->arm_class = arm_class;
    return true;
}

static bool parse_raw_exit(const char *body, TraceExit *exit)
{
    uint64_t code, isa;
    if (!find_number(body, "exit_reason=", &code) || !find_number(body, "isa=", &isa))
        return parse_raw_arm_exit(body, exit);
    exit->isa = isa < TRACE_ISA_SPELLED ? isa : 0;
    exit->code = code;
    return true;
}

static bool parse_exit(const char *body, TraceExit *exit)
{
    exit->vcpu_id = find_vcpu_id(body);
    const char *reason = strstr(body, "reason ");
    if (!reason)
        return parse_raw_exit(body, exit) || parse_arm_exit(body, exit);
    reason += strlen("reason ");
    const char *end = strstr(reason, " rip ");
    if (!end || end == reason || end - reason >= TRACE_REASON_SIZE)
        return false;
    exit->isa = TRACE_ISA_SPELLED;
    memcpy(exit->spelling, reason, end - reason);
    return true;
}

// As in "wait time 3981 ns, polling valid", or "ns=3981 waited=1 valid=1".
static bool parse_halt(const char *body, TraceEvent *event)
{
    uint64_t halt_ns;
    if (!(find_number(body, " time ", &halt_ns) && strstr(body, " ns")) &&
        !(find_number(body, "ns=", &halt_ns) && strstr(body, " waited=")))
        return false;
    event->halt_ns = (int64_t)MIN(halt_ns, INT64_MAX);
    return true;
}

// "load", "unload", or "load=1".
static bool parse_fpu(const char *body, TraceEvent *event)
{
    uint64_t is_loaded = g_str_has_prefix(body, "load");
    find_number(body, "load=", &is_loaded);
    event->fpu_is_loaded = is_loaded;
    return strstr(body, "load");
}

// As in "pio_read at 0x71 size 1", "mmio write len 4 gpa 0xfee000b0" and "msr_write 6e0 = 0x1", or
// the raw fields.
static bool parse_access(const char *body, TraceKind kind, TraceAccess *access)
{
    static const char *const keys[] = { "gpa ", "gpa=", " at ", "port=", "ecx=" };
    *access = (TraceAccess){ trace_access_kind(kind),
                             .is_repeated = strstr(body, "unsatisfied") || strstr(body, "type=0") };
    if (take(&body, "msr_read ") || take(&body, "msr_write ")) {
        access->address = g_ascii_strtoull(body, NULL, 16);
        return strstr(body, " = ");
    }
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (find_number(body, keys[i], &access->address))
            return true;
    return false;
}

static bool parse_body(const char *body, TraceEvent *event)
{
    switch (event->kind) {
    case TRACE_SWITCH:
        event->sched.thread.pid = TRACE_UNKNOWN;
        return parse_switch(body, event);
    case TRACE_WAKING:
    case TRACE_WAKEUP:
    case TRACE_WAKEUP_NEW:
    case TRACE_MIGRATE:
        event->sched.thread.pid = TRACE_UNKNOWN;
        return parse_move(body, event);
    case TRACE_KVM_ENTRY:
        event->vcpu_id = find_vcpu_id(body);
        return true;
    case TRACE_KVM_EXIT:
        return parse_exit(body, &event->exit);
    case TRACE_KVM_FPU:
        return parse_fpu(body, event);
    case TRACE_KVM_VCPU_WAKEUP:
        return parse_halt(body, event);
    default:
        return !trace_is_access(event->kind) || parse_access(body, event->kind, &event->access);
    }
}

// "sched_switch: ...", or perf's "sched:sched_switch: ...", whose name may go on with its settings.
// Some events, such as system calls, have no colon.
static FtraceLine parse_named_event(const char *at, TraceEvent *event)
{
    if (!take(&at, "sched:"))
        take(&at, "kvm:");
    size_t length = strcspn(at, ":/ \t");
    if (at[length] == '\0' && trace_kind_starts_with(at))
        return FTRACE_LINE_DAMAGED;
    if (at[length] != ':' && at[length] != '/')
        return FTRACE_LINE_EVENT;
    event->kind = trace_kind_of(at, length);
    at += length;
    skip_word(&at);
    take(&at, "[FAILED TO PARSE] "); // libtraceevent then prints the raw fields
    return parse_body(at, event) ? FTRACE_LINE_EVENT : FTRACE_LINE_DAMAGED;
}

static FtraceLine parse_perf_event(GStringChunk *names, const LineHead *head, TraceEvent *event,
                                   TraceFrame *place)
{
    const char *at = head->rest;
    TraceSample sample;
    if (script_sample_take_event(names, &at, &sample)) {
        sample.is_guest = head->is_guest;
        sample.frames = place;
        sample.frame_count = script_sample_find_place(names, at, place);
        event->kind = TRACE_SAMPLE;
        event->sample = sample;
        return FTRACE_LINE_SAMPLE;
    }
    if (!take(&at, "PERF_RECORD_"))
        return parse_named_event(at, event);
    event->kind = TRACE_LOST;
    return take(&at, "LOST ") && find_number(at, "lost ", &event->lost.count) ? FTRACE_LINE_EVENT
                                                                              : FTRACE_LINE_TEXT;
}

// "CPU:1 [LOST 12 EVENTS]" and "CPU:1 [12 EVENTS DROPPED]", either of them without the count; and
// "##### CPU 1 buffer started ####". trace-cmd may put the name of an instance first.
static bool parse_loss(const char *at, TraceEvent *event)
{
    int64_t count = 0;
    *event = (TraceEvent){ .kind = TRACE_LOST, .lost.was_overwritten = true };
    skip_spaces(&at);
    if (take(&at, "##### CPU "))
        return take_id(&at, &event->cpu) && take(&at, " buffer started");
    if (!g_str_has_prefix(at, "CPU:"))
        skip_word(&at);
    if (!take(&at, "CPU:") || !take_id(&at, &event->cpu) || !take(&at, " ["))
        return false;
    bool is_tracefs = take(&at, "LOST ");
    if (take_number(&at, &count))
        event->lost.count = count;
    skip_spaces(&at);
    return take(&at, is_tracefs ? "EVENTS]" : "EVENTS DROPPED]");
}

FtraceLine ftrace_line_parse(GStringChunk *names, const char *line, TraceEvent *event,
                             TraceFrame *place)
{
    LineHead head = line_head_parse(line, event);
    if (head.kind == LINE_HEAD_PERF)
        return parse_perf_event(names, &head, event, place);
    if (head.kind == LINE_HEAD_COUNTER_CLOCK)
        return FTRACE_LINE_COUNTER_CLOCK;
    if (head.kind == LINE_HEAD_NONE)
        return parse_loss(line, event) ? FTRACE_LINE_EVENT : FTRACE_LINE_TEXT;
    skip_spaces(&head.rest);
    if (take(&head.rest, "(+")) // trace-cmd's --ts-diff
        skip_word(&head.rest);
    return parse_named_event(head.rest, event);
}
