// Reads a trace in text. Whatever is not an event is passed over, so a title or a shell prompt does
// no harm.
#include "host/collect/import/ftrace_line.h"
#include "host/collect/import/readers.h"

#include <inttypes.h>
#include <stdio.h>

// A file with no event this near its top is refused without reading on.
enum {
    MAX_PREAMBLE_BYTES = 16 << 20
};

typedef struct {
    TraceSink *sink;
    uint64_t line;
    uint64_t events;
    uint64_t preamble_bytes;
    uint64_t damaged, first_damaged_line;
    uint64_t promised_events; // by the heading
    bool has_heading;
    bool has_counter_clock;
    bool has_latency_format;
    bool is_stopped;
} Reader;

static void read_heading(Reader *reader, const char *text)
{
    const char *counts = strstr(text, "entries-in-buffer/entries-written:");
    uint64_t kept, written;
    if (counts && sscanf(strchr(counts, ':'), ": %18" SCNu64 "/%18" SCNu64, &kept, &written) == 2) {
        reader->promised_events = kept;
        if (written > kept)
            trace_warn(reader->sink,
                       "the kernel's buffer overwrote the oldest %" PRIu64 " events, so some CPUs "
                       "may start later than others" HINT "raise buffer_size_kb",
                       written - kept);
    }
    reader->has_heading |= strstr(text, "# tracer:") != NULL;
    reader->has_latency_format |= strstr(text, " latency trace v") != NULL;
}

// Whether a line that did not parse was meant as an event: it names one, or the file ends in it.
static bool is_broken_event(const Reader *reader, const TextLine *line)
{
    if (!reader->events)
        return false;
    return strstr(line->text, ": sched_") || strstr(line->text, ": kvm_") ||
           (line->is_cut && line->text[0] == ' ' && line->text[strspn(line->text, " ")]);
}

// Web pages and mail keep a trace's columns in line with no-break spaces.
static void make_spaces_plain(char *text)
{
    char *out = strstr(text, "\u00a0");
    for (const char *in = out; in && (*out = *in++); out++) {
        if (g_str_has_prefix(in - 1, "\u00a0")) {
            *out = ' ';
            in++;
        }
    }
}

static void read_line(Reader *reader, const TextLine *line)
{
    TraceEvent event;
    reader->line++;
    make_spaces_plain(line->text);
    FtraceLine result = ftrace_line_parse(line->text, &event);
    if (result == FTRACE_LINE_EVENT) {
        reader->events++;
        reader->is_stopped = !reader->sink->event(reader->sink, &event);
    } else if (result == FTRACE_LINE_COUNTER_CLOCK && !reader->events) {
        reader->has_counter_clock = reader->is_stopped = true;
    } else if (result != FTRACE_LINE_TEXT || is_broken_event(reader, line)) {
        if (!reader->damaged++)
            reader->first_damaged_line = reader->line;
    } else if (!reader->events) {
        reader->preamble_bytes += line->length + 1;
        read_heading(reader, line->text);
    }
}

static bool refuse(const Reader *reader, GError **error)
{
    if (reader->has_counter_clock)
        g_set_error(error, IMPORT_ERROR, 0,
                    "line %" PRIu64 " is timed by a counter clock, whose ticks are not seconds" HINT
                    "write `mono` to trace_clock, or pass `-C mono` to trace-cmd, and trace again",
                    reader->line);
    else if (reader->has_latency_format)
        g_set_error(error, IMPORT_ERROR, 0,
                    "it is in ftrace's latency format" HINT
                    "write 0 to options/latency-format, and save the trace again");
    else if (reader->damaged)
        g_set_error(error, IMPORT_ERROR, 0,
                    "every event is cut short or garbled, from line %" PRIu64 " on" HINT
                    "save the trace again, without wrapping its lines",
                    reader->first_damaged_line);
    else if (reader->has_heading)
        g_set_error(error, IMPORT_ERROR, 0,
                    "it is ftrace text, but holds no events" HINT
                    "enable the sched and kvm events, and check that tracing_on is 1");
    else
        g_set_error(
            error, IMPORT_ERROR, IMPORT_ERROR_FOREIGN,
            "it is neither perf.data, trace.dat nor ftrace text" HINT
            "a line of ftrace text looks like `qemu-583 [001] d..2. 2006.939262: kvm_entry: "
            "...`");
    return false;
}

static void warn_of_damage(const Reader *reader)
{
    if (reader->damaged == 1 && reader->first_damaged_line == reader->line)
        trace_warn(reader->sink, "the trace is truncated: its last line is cut short");
    else if (reader->damaged)
        trace_warn(reader->sink,
                   "%" PRIu64 " lines are cut short or garbled, and were left out; the first is "
                   "line %" PRIu64 HINT "save the trace again, without wrapping its lines",
                   reader->damaged, reader->first_damaged_line);
    else if (reader->events < reader->promised_events)
        trace_warn(reader->sink,
                   "the trace is truncated or filtered: it holds %" PRIu64 " of the %" PRIu64
                   " events that its heading counts",
                   reader->events, reader->promised_events);
}

bool ftrace_text_read(TraceInput *input, TextFile *text, TraceSink *sink, GError **error)
{
    g_autoptr(GError) fault = NULL;
    Reader reader = { .sink = sink };
    TextLine line;
    while (!reader.is_stopped && reader.preamble_bytes < MAX_PREAMBLE_BYTES &&
           text_file_next(text, &line, &fault)) {
        read_line(&reader, &line);
        if (reader.line % 4096 == 0)
            trace_input_show_progress(input, text_file_position(text));
    }
    if (fault && !(reader.events && g_error_matches(fault, SYMBOLS_ERROR, SYMBOLS_ERROR_CUT))) {
        g_propagate_error(error, g_steal_pointer(&fault));
        return false;
    }
    if (!reader.events)
        return refuse(&reader, error);
    if (fault)
        trace_warn(sink, "the trace is truncated: its compressed data ends early");
    else
        warn_of_damage(&reader);
    return true;
}
