// A thread picks its own name, and so can put text that looks like a field into a line. But the
// name has at most 15 bytes, so we always match a longer run of text than that.
#include "host/collect/import/ftrace_line.h"

#include <string.h>

// The scanners below move *AT past what they match, and leave it alone when they fail.

static bool take(const char **at, const char *text)
{
    size_t length = strlen(text);
    if (strncmp(*at, text, length) != 0)
        return false;
    *at += length;
    return true;
}

static void skip_spaces(const char **at)
{
    *at += strspn(*at, " \t");
}

static bool take_number(const char **at, int64_t *value)
{
    enum {
        MAX_DIGITS = 18
    };
    const char *end = *at;
    for (*value = 0; g_ascii_isdigit(*end) && end - *at < MAX_DIGITS; end++)
        *value = *value * 10 + (*end - '0');
    if (end == *at || g_ascii_isdigit(*end))
        return false;
    *at = end;
    return true;
}

static bool take_id(const char **at, int32_t *id)
{
    int64_t value;
    if (!take_number(at, &value) || value > INT32_MAX)
        return false;
    *id = (int32_t)value;
    return true;
}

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
typedef struct {
    const char *comm, *tid, *priority, *end;
} ThreadSpelling;

static const ThreadSpelling previous = { "prev_comm=", " prev_pid=", " prev_prio=", "" };
static const ThreadSpelling next = { "next_comm=", " next_pid=", " next_prio=", "" };
static const ThreadSpelling subject = { "comm=", " pid=", " prio=", "" };
static const ThreadSpelling compact = { "", ":", " [", "]" };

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
    return take_thread_as(at, spelling, thread) || take_thread_as(at, &compact, thread);
}

// The compact spelling of a switch is short enough for both its threads to be within reach.
static bool take_compact_previous(const char **at, TraceThread *thread)
{
    const char *arrow = strstr(*at, " ==> ");
    if (!arrow)
        return false;
    g_autofree char *half = g_strndup(*at, arrow - *at);
    const char *rest = half;
    if (!take_thread_as(&rest, &compact, thread))
        return false;
    *at += rest - half;
    return true;
}

static TraceState take_state(const char **at)
{
    int64_t bits;
    if (take_number(at, &bits))
        return trace_state_from_bits(bits);
    const char *letters = *at;
    *at += strcspn(letters, " ");
    if (letters[0] == 'R')
        return TRACE_RUNNABLE;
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
        !find_number(at, "CPU:", &cpu))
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

// As in "TRAP: HSR_EC: 0x0001 (WFx), PC: 0xffff8000080e2a4c".
static bool parse_arm_exit(const char *body, TraceExit *exit)
{
    static const char *const kinds[] = { "IRQ:", "SERROR:", "TRAP:", "HYP_GONE:" };
    uint64_t arm_class;
    if (!find_number(body, "HSR_EC: ", &arm_class) || !strchr(body, '('))
        return false;
    exit->isa = TRACE_ISA_ARM64;
    exit->arm_class = arm_class;
    for (exit->code = 0; exit->code < G_N_ELEMENTS(kinds); exit->code++) {
        if (g_str_has_prefix(body, kinds[exit->code]))
            return true;
    }
    exit->code = g_ascii_strtoull(body, NULL, 16);
    return g_str_has_prefix(body, "0x");
}

static bool parse_raw_exit(const char *body, TraceExit *exit)
{
    uint64_t code, isa = TRACE_ISA_ARM64, arm_class = 0;
    if (!(find_number(body, "exit_reason=", &code) && find_number(body, "isa=", &isa)) &&
        !(find_number(body, "ret=", &code) && find_number(body, "esr_ec=", &arm_class)))
        return false;
    exit->isa = isa < TRACE_ISA_SPELLED ? isa : 0;
    exit->code = code;
    exit->arm_class = arm_class;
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
        event->fpu_is_loaded = g_str_has_prefix(body, "load") && !g_str_has_prefix(body, "load=0");
        return strstr(body, "load");
    case TRACE_KVM_VCPU_WAKEUP:
        return parse_halt(body, event);
    default:
        return true;
    }
}

static const char *back_over(const char *start, const char *end, const char *characters)
{
    while (end > start && strchr(characters, end[-1]))
        end--;
    return end;
}

// Reads backwards from the CPU's bracket: "comm-TID", "comm-TID (PID)" or perf's "comm PID/TID".
static bool parse_current(const char *line, const char *end, TraceThread *thread)
{
    static const char digits[] = "0123456789";
    const char *at;
    thread->pid = TRACE_UNKNOWN;
    end = back_over(line, end, " \t");
    if (end > line && end[-1] == ')') {
        at = end = back_over(line, end - 1, "0123456789- ");
        if (end == line || end[-1] != '(')
            return false;
        skip_spaces(&at);
        take_id(&at, &thread->pid);
        end = back_over(line, end - 1, " \t");
    }
    at = end = back_over(line, end, digits);
    if (end == line || !strchr("-/ ", end[-1]) || !take_id(&at, &thread->tid))
        return false;
    if (*--end == '/') {
        at = end = back_over(line, end, digits);
        take_id(&at, &thread->pid);
    }
    if (*end != '-')
        end = back_over(line, end, " ");
    const char *comm = MAX(line, end - MIN(end - line, TRACE_COMM_SIZE - 1));
    comm += MIN(strspn(comm, " \t"), (size_t)(end - comm));
    if (strncmp(comm, "<...>", end - comm) != 0)
        trace_thread_set_comm(thread, comm, end - comm);
    return true;
}

static FtraceLine take_time(const char **at, int64_t *time_ns)
{
    int64_t seconds, fraction;
    if (!take_number(at, &seconds))
        return FTRACE_LINE_TEXT;
    if (take(at, ": "))
        return FTRACE_LINE_COUNTER_CLOCK;
    const char *point = *at;
    if (!take(at, ".") || !take_number(at, &fraction) || seconds > UINT32_MAX)
        return FTRACE_LINE_TEXT;
    ptrdiff_t digits = *at - point - 1;
    if ((digits != 6 && digits != 9) || !take(at, ":"))
        return FTRACE_LINE_TEXT;
    *time_ns = seconds * 1000000000 + (digits == 6 ? fraction * 1000 : fraction);
    return FTRACE_LINE_EVENT;
}

// What follows the time: "sched_switch: ...", or perf's "sched:sched_switch: ...".
static FtraceLine parse_named_event(const char *at, TraceEvent *event)
{
    skip_spaces(&at);
    if (!take(&at, "sched:"))
        take(&at, "kvm:");
    size_t length = strcspn(at, ": ");
    if (at[length] == '\0')
        return FTRACE_LINE_DAMAGED;
    event->kind = trace_kind_of(at, length);
    at += length + 1;
    skip_spaces(&at);
    return parse_body(at, event) ? FTRACE_LINE_EVENT : FTRACE_LINE_DAMAGED;
}

// Tries the line with its CPU at BRACKET.
static FtraceLine parse_event(const char *line, const char *bracket, TraceEvent *event)
{
    const char *at = bracket + 1;
    *event = (TraceEvent){ 0 };
    if (!take_id(&at, &event->cpu) || at - bracket <= 3 || !take(&at, "]") ||
        !parse_current(line, bracket, &event->current))
        return FTRACE_LINE_TEXT;
    skip_spaces(&at);
    if (!g_ascii_isdigit(*at)) {
        at += strcspn(at, " \t"); // the flags
        skip_spaces(&at);
    }
    FtraceLine result = take_time(&at, &event->time_ns);
    return result == FTRACE_LINE_EVENT ? parse_named_event(at, event) : result;
}

// "CPU:1 [LOST 12 EVENTS]" and "CPU:1 [12 EVENTS DROPPED]", either of them without the count.
static bool parse_loss(const char *at, TraceEvent *event)
{
    int64_t count = 0;
    *event = (TraceEvent){ .kind = TRACE_LOST };
    skip_spaces(&at);
    if (!take(&at, "CPU:") || !take_id(&at, &event->cpu) || !take(&at, " ["))
        return false;
    bool is_tracefs = take(&at, "LOST ");
    if (take_number(&at, &count))
        event->lost_count = count;
    skip_spaces(&at);
    return take(&at, is_tracefs ? "EVENTS]" : "EVENTS DROPPED]");
}

FtraceLine ftrace_line_parse(const char *line, TraceEvent *event)
{
    enum {
        MAX_TRIES = 8
    };
    FtraceLine found = FTRACE_LINE_TEXT;
    const char *bracket = strchr(line, '[');
    for (int tries = 0; bracket && tries < MAX_TRIES; tries++, bracket = strchr(bracket + 1, '[')) {
        FtraceLine result = parse_event(line, bracket, event);
        if (result == FTRACE_LINE_EVENT || result == FTRACE_LINE_DAMAGED)
            return result;
        if (result == FTRACE_LINE_COUNTER_CLOCK)
            found = result;
    }
    return parse_loss(line, event) ? FTRACE_LINE_EVENT : found;
}
