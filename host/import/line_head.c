// A thread picks its own name, and so can put text that looks like a head into a line. But the name
// has at most 15 bytes, so we always match a longer run of text than that.
#include "host/import/line_head.h"

#include "host/import/line_scan.h"

enum {
    MAX_COMM_BYTES = TRACE_COMM_SIZE - 1,
    LATENCY_COMM_BYTES = 8,
};

#define DIGITS "0123456789"

static const char *back_over(const char *start, const char *end, const char *characters)
{
    for (; end > start; end--) {
        const char *match = characters;
        while (*match && *match != end[-1])
            match++;
        if (!*match)
            break;
    }
    return end;
}

// Reads back over one of perf's ids, which is -1 in a thread that is being reaped.
static bool take_id_before(const char *line, const char **end, int32_t *id)
{
    const char *start = back_over(line, *end, DIGITS), *at = start;
    if (!take_id(&at, id))
        return false;
    if (*id == 1 && start - line >= 2 && start[-1] == '-' && strchr(" /", start[-2])) {
        *id = TRACE_UNKNOWN;
        start--;
    }
    *end = start;
    return true;
}

// ftrace writes "<...>" for a name that it has forgotten, and perf ":TID".
static void set_comm_before(const char *line, const char *end, TraceThread *thread)
{
    const char *comm = end - MIN(end - line, MAX_COMM_BYTES);
    comm += MIN(strspn(comm, " \t"), (size_t)(end - comm));
    if (strncmp(comm, "<...>", end - comm) != 0 &&
        !(*comm == ':' && back_over(comm, end, DIGITS "-") == comm + 1))
        trace_thread_set_comm(thread, comm, end - comm);
}

// Reads backwards from END: "comm-TID", "comm-TID (PID)", or perf's "comm TID" and "comm PID/TID".
static LineHeadKind parse_thread(const char *line, const char *end, TraceThread *thread)
{
    *thread = (TraceThread){ .pid = TRACE_UNKNOWN };
    end = back_over(line, end, " \t");
    if (end > line && end[-1] == ')') {
        const char *at = end = back_over(line, end - 1, DIGITS "- ");
        if (end == line || end[-1] != '(')
            return LINE_HEAD_NONE;
        skip_spaces(&at);
        take_id(&at, &thread->pid);
        end = back_over(line, end - 1, " \t");
    }
    if (!take_id_before(line, &end, &thread->tid))
        return LINE_HEAD_NONE;
    if (end > line && end[-1] == '-') {
        set_comm_before(line, end - 1, thread);
        return LINE_HEAD_FTRACE;
    }
    if (end > line && end[-1] == '/' && (end--, !take_id_before(line, &end, &thread->pid)))
        return LINE_HEAD_NONE;
    if (end > line && !is_space(end[-1]))
        return LINE_HEAD_NONE;
    set_comm_before(line, back_over(line, end, " \t"), thread);
    return LINE_HEAD_PERF;
}

// Seconds with 6 or 9 decimals, or microseconds and a mark for the delay. A colon ends either.
static bool take_time(const char **at, int64_t *time_ns)
{
    const char *end = *at;
    int64_t whole, fraction;
    if (!take_number(&end, &whole))
        return false;
    if (take(&end, "us")) {
        end += *end && *end != ':';
        *time_ns = MIN(whole, INT64_MAX / 1000) * 1000;
    } else {
        const char *point = end;
        if (!take(&end, ".") || !take_number(&end, &fraction) || whole > UINT32_MAX)
            return false;
        ptrdiff_t digits = end - point - 1;
        if (digits != 6 && digits != 9)
            return false;
        *time_ns = whole * 1000000000 + (digits == 6 ? fraction * 1000 : fraction);
    }
    if (!take(&end, ":"))
        return false;
    *at = end;
    return true;
}

static bool is_date(const char *at)
{
    const char *end = at;
    return take_number(&end, &(int64_t){ 0 }) && end - at == 4 && *end == '-';
}

// What follows the CPU: ftrace's flags or perf's `misc`, perf's time of day, and then the time.
static LineHead parse_time(const char *at, LineHeadKind kind, TraceEvent *event)
{
    LineHead head = { kind };
    skip_spaces(&at);
    if (!g_ascii_isdigit(*at)) {
        size_t length = word_length(at);
        head.is_guest = kind == LINE_HEAD_PERF && (memchr(at, 'G', length) || *at == 'g');
        // These flags mark a hard or soft interrupt, or an NMI.
        event->is_threads_own = kind == LINE_HEAD_FTRACE && strcspn(at, "hHszZ \t") == length;
        skip_word(&at);
    }
    if (kind == LINE_HEAD_PERF && is_date(at)) {
        skip_word(&at);
        skip_word(&at);
    }
    if (!take_time(&at, &event->time_ns)) {
        bool is_count = take_number(&at, &(int64_t){ 0 }) && take(&at, ": ");
        head.kind = is_count ? LINE_HEAD_COUNTER_CLOCK : LINE_HEAD_NONE;
    }
    head.rest = at;
    return head;
}

static LineHead parse_at_bracket(const char *line, const char *bracket, TraceEvent *event)
{
    const char *at = bracket + 1;
    if (!take_id(&at, &event->cpu) || at - bracket <= 3 || !take(&at, "]"))
        return (LineHead){ LINE_HEAD_NONE };
    LineHeadKind kind = parse_thread(line, bracket, &event->current);
    return kind ? parse_time(at, kind, event) : (LineHead){ LINE_HEAD_NONE };
}

// In the latency format the flags follow the CPU without a space, and the name may be cut short.
static LineHead parse_latency(const char *at, TraceEvent *event)
{
    enum {
        LEAST_FLAGS = 4
    };
    skip_spaces(&at);
    if (!take_id(&at, &event->cpu) || word_length(at) < LEAST_FLAGS)
        return (LineHead){ LINE_HEAD_NONE };
    if (strlen(event->current.comm) >= LATENCY_COMM_BYTES)
        trace_thread_set_comm(&event->current, "", 0);
    return parse_time(at, LINE_HEAD_FTRACE, event);
}

// Under -L, perf has a CPU of three columns after the thread, whose own number has five or more.
static LineHead parse_perf(const char *at, TraceEvent *event)
{
    const char *cpu = at;
    skip_spaces(&cpu);
    if (take_id(&cpu, &event->cpu) && is_space(*cpu) && (cpu - at == 4 || event->current.pid >= 0))
        at = cpu;
    else
        event->cpu = TRACE_UNKNOWN;
    skip_spaces(&at);
    if (!g_ascii_isdigit(*at) && strspn(at, "KUHGg") != word_length(at))
        return (LineHead){ LINE_HEAD_NONE };
    LineHead head = parse_time(at, LINE_HEAD_PERF, event);
    return head.kind == LINE_HEAD_PERF ? head : (LineHead){ LINE_HEAD_NONE };
}

// Tries each number near the start of the line as the thread's.
static LineHead parse_without_bracket(const char *line, TraceEvent *event)
{
    enum {
        REACH_BYTES = 80 // trace-cmd puts the name of a file or an instance first
    };
    const char *start = line;
    skip_spaces(&start);
    for (const char *end = start; *end && end < start + REACH_BYTES; end++) {
        if (!g_ascii_isdigit(*end) || !is_space(end[1]))
            continue;
        LineHeadKind kind = parse_thread(line, end + 1, &event->current);
        LineHead head = kind == LINE_HEAD_FTRACE ? parse_latency(end + 1, event)
                        : kind == LINE_HEAD_PERF ? parse_perf(end + 1, event)
                                                 : (LineHead){ LINE_HEAD_NONE };
        if (head.kind && head.rest - start > MAX_COMM_BYTES)
            return head;
    }
    return (LineHead){ LINE_HEAD_NONE };
}

LineHead line_head_parse(const char *line, TraceEvent *event)
{
    enum {
        MAX_TRIES = 8
    };
    LineHead found = { LINE_HEAD_NONE };
    *event = (TraceEvent){ 0 };
    const char *bracket = strchr(line, '[');
    for (int tries = 0; bracket && tries < MAX_TRIES; tries++, bracket = strchr(bracket + 1, '[')) {
        LineHead head = parse_at_bracket(line, bracket, event);
        if (head.kind > LINE_HEAD_COUNTER_CLOCK)
            return head;
        if (head.kind)
            found = head;
    }
    LineHead head = parse_without_bracket(line, event);
    return head.kind ? head : found;
}
