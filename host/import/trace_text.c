// Reads a trace in text. Whatever is not an event is passed over, so a title or a shell prompt does
// no harm.
#include "host/import/perf_script_sample.h"
#include "host/import/readers.h"
#include "host/import/trace_line.h"

#include "symbols/text_file.h"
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
    bool is_stopped;

    // A sample of perf's is held until the lines of its stack have been read.
    TraceEvent sample; // of kind TRACE_OTHER while there is none
    TraceFrame frames[TRACE_MAX_DEPTH];
    bool has_stack;
    bool frames_have_files;
    uint64_t stray_frames; // before the first event
} Reader;

// The counts are "entries-in-buffer/entries-written: 70/2520", or in the latency format "#70/2520".
static void read_heading(Reader *reader, const char *text)
{
    const char *counts = strstr(text, "entries-written:") ?: strstr(text, " us, #");
    uint64_t kept, written;
    if (counts && sscanf(counts, "%*[^:#]%*c %18" SCNu64 "/%18" SCNu64, &kept, &written) == 2) {
        reader->promised_events = kept;
        if (written > kept)
            reader->sink->narrow(reader->sink, TRACE_SCOPE_WRAPPED);
    }
    const char *cpus = strstr(text, "#P:") ?: g_str_has_prefix(text, "cpus=") ? text : NULL;
    uint32_t count;
    if (cpus && sscanf(cpus, "%*[^:=]%*c%4" SCNu32, &count) == 1)
        reader->sink->count_cpus(reader->sink, count);
    reader->has_heading |= strstr(text, "# tracer:") != NULL;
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

static void give(Reader *reader, const TraceEvent *event)
{
    reader->events += event->kind != TRACE_LOST;
    reader->is_stopped |= !reader->sink->event(reader->sink, event);
}

static void count_damage(Reader *reader)
{
    if (!reader->damaged++)
        reader->first_damaged_line = reader->line;
}

// perf prints no file for an inlined function. It is that of the frame that it was inlined into.
static void end_sample(Reader *reader)
{
    TraceSample *sample = &reader->sample.sample;
    TraceFrame *frames = reader->frames;
    if (reader->sample.kind != TRACE_SAMPLE)
        return;
    for (size_t i = sample->frame_count; i-- > 1;) {
        if (!frames[i - 1].path && frames[i - 1].address == frames[i].address)
            frames[i - 1].path = frames[i].path;
    }
    if (sample->frame_count) {
        sample->address = frames[0].address;
        sample->is_kernel = frames[0].is_kernel;
        sample->is_guest |= frames[0].path && g_str_has_prefix(frames[0].path, "[guest.");
    }
    sample->frames = frames;
    // With neither a name nor a place, it may as well be a tracepoint.
    if (sample->event || sample->frame_count) {
        sample->event = sample->event ?: g_intern_static_string("[unknown]");
        give(reader, &reader->sample);
    }
    reader->sample.kind = TRACE_OTHER;
}

// A line that ends before its file may have lost the end of its function too.
static void add_frame(Reader *reader, const TextLine *line, const TraceFrame *frame)
{
    TraceSample *sample = &reader->sample.sample;
    if (reader->frames_have_files && !frame->has_file && line->is_cut)
        count_damage(reader);
    else if (sample->frame_count < TRACE_MAX_DEPTH)
        reader->frames[sample->frame_count++] = *frame;
    reader->frames_have_files |= frame->has_file;
}

static void begin_sample(Reader *reader, const TextLine *line, const TraceEvent *event)
{
    reader->sample = *event;
    reader->sample.sample.frame_count = 0;
    reader->has_stack = false;
    if (event->sample.frame_count)
        add_frame(reader, line, event->sample.frames);
}

// The stacks of tracepoints are passed over. A sample's replaces whatever its own line had.
static bool read_frame(Reader *reader, const TextLine *line)
{
    TraceFrame frame;
    if (reader->sample.kind != TRACE_SAMPLE && reader->events)
        return line->text[0] == '\t' &&
               script_sample_parse_frame(reader->sink->names, line->text, &frame);
    if (!script_sample_parse_frame(reader->sink->names, line->text, &frame))
        return false;
    if (reader->sample.kind != TRACE_SAMPLE) {
        reader->stray_frames += frame.has_file;
        return false;
    }
    if (!g_ascii_isspace(line->text[0]) && !frame.has_file)
        return false;
    if (!reader->has_stack)
        reader->sample.sample.frame_count = 0;
    reader->has_stack = true;
    add_frame(reader, line, &frame);
    return true;
}

// perf indents the source lines that it puts among the frames. Any other text ends the sample.
static void read_other_text(Reader *reader, const TextLine *line)
{
    if (read_frame(reader, line))
        return;
    if (line->text[0] && !g_ascii_isspace(line->text[0]) && line->text[0] != '|')
        end_sample(reader);
    if (is_broken_event(reader, line)) {
        count_damage(reader);
    } else if (!reader->events) {
        reader->preamble_bytes += line->length + 1;
        read_heading(reader, line->text);
    }
}

static void read_line(Reader *reader, const TextLine *line)
{
    TraceEvent event;
    TraceFrame place;
    reader->line++;
    make_spaces_plain(line->text);
    // A function's name may look like the head of an event.
    if (line->text[0] == '\t' && reader->frames_have_files && read_frame(reader, line))
        return;
    FtraceLine result = ftrace_line_parse(reader->sink->names, line->text, &event, &place);
    if (result == FTRACE_LINE_TEXT) {
        read_other_text(reader, line);
        return;
    }
    end_sample(reader);
    if (result == FTRACE_LINE_EVENT)
        give(reader, &event);
    else if (result == FTRACE_LINE_SAMPLE)
        begin_sample(reader, line, &event);
    else if (result == FTRACE_LINE_COUNTER_CLOCK && !reader->events)
        reader->has_counter_clock = reader->is_stopped = true;
    else
        count_damage(reader);
}

static bool refuse(const Reader *reader, GError **error)
{
    if (reader->has_counter_clock)
        g_set_error(error, IMPORT_ERROR, 0,
                    "line %" PRIu64 " is timed by a counter clock, whose ticks are not seconds" HINT
                    "write `mono` to trace_clock, or pass `-C mono` to trace-cmd, and trace again; "
                    "or report without --raw-ts",
                    reader->line);
    else if (reader->stray_frames)
        g_set_error(error, IMPORT_ERROR, 0,
                    "it is the text of `perf script`, but its samples lack a thread or a time" HINT
                    "print them with at least -F comm,tid,time,event,ip,sym,dso");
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

bool ftrace_text_read(TraceInput *input, TraceSink *sink, GError **error)
{
    ByteStream *stream = trace_input_stream(input);
    g_autoptr(TextFile) text = text_file_new(stream, "the text");
    g_autoptr(GError) fault = NULL;
    Reader reader = { .sink = sink };
    TextLine line;
    while (!reader.is_stopped && reader.preamble_bytes < MAX_PREAMBLE_BYTES &&
           text_file_next(text, &line, &fault)) {
        read_line(&reader, &line);
        if (reader.line % 4096 == 0)
            trace_input_show_progress(input, byte_stream_bytes_read(stream));
    }
    if (!reader.is_stopped)
        end_sample(&reader);
    bool is_cut = g_error_matches(fault, STREAM_ERROR, STREAM_ERROR_CUT);
    bool is_endless = g_error_matches(fault, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT);
    if (is_endless && !reader.events) {
        g_set_error(error, IMPORT_ERROR, IMPORT_ERROR_FOREIGN,
                    "it has a line of over %d MiB, so it is no text" HINT KINDS_WE_READ,
                    TEXT_ENDLESS_LINE >> 20);
        return false;
    }
    if (fault && !(reader.events && (is_cut || is_endless))) {
        g_propagate_error(error, g_steal_pointer(&fault));
        return false;
    }
    if (!reader.events)
        return refuse(&reader, error);
    if (is_endless)
        trace_warn(sink, "the trace was read only up to line %" PRIu64 ", which has no end",
                   reader.line);
    else if (is_cut)
        trace_warn(sink, "the trace is truncated: its compressed data ends early");
    else
        warn_of_damage(&reader);
    return true;
}
