// Reads perf.data. In the file form the events are listed before the records and the features come
// after them; in the pipe form both come as records of their own.
#include "host/import/perf_features.h"
#include "host/import/perf_order.h"
#include "host/import/perf_record.h"
#include "host/import/perf_salvage.h"
#include "host/import/perf_stream.h"
#include "host/import/readers.h"
#include "symbols/user_state.h"

#include <inttypes.h>

enum {
    PIPE_HEADER_BYTES = 16,
    FILE_HEADER_BYTES = 104,
    SECTION_BYTES = 16,
    MAX_UNSORTED_BYTES = 512 << 20,
};

typedef struct {
    uint64_t offset;
    uint64_t size;
} Section;

typedef struct {
    uint64_t attr_size; // with the section of its ids
    Section attrs;
    Section data;
    uint64_t features; // a bit for each
} FileHeader;

typedef struct {
    TraceInput *input;
    TraceSink *sink;
    PerfEvents events;
    const GPtrArray *parts; // the other inputs of a folder, or NULL
    PerfOrder *order;
    GHashTable *counts; // the last that samples have carried, by the id of their event
    uint64_t last_ns;   // the time of the last record read
    bool has_switches;
    bool has_begun;
    bool lacks_features;
    uint64_t damaged_records;
    uint64_t records_without_format;
    uint64_t lost_count;
    uint64_t lost_total; // as perf sums it up at the end, since 6.1
    GError *error;
} Reader;

// As in perf, each event of the group whose count has risen gets a sample, with that for a period.
static bool deliver_group(Reader *reader, const PerfEvent *leader, Bytes counts, TraceEvent *event)
{
    for (uint64_t id, count; perf_record_take_count(leader, &counts, &id, &count);) {
        const PerfEvent *member = g_hash_table_lookup(reader->events.by_id, GSIZE_TO_POINTER(id));
        uint64_t last = GPOINTER_TO_SIZE(g_hash_table_lookup(reader->counts, GSIZE_TO_POINTER(id)));
        if (!member || count <= last)
            continue;
        g_hash_table_insert(reader->counts, GSIZE_TO_POINTER(id), GSIZE_TO_POINTER(count));
        event->sample.event = member->name;
        event->sample.period = count - last;
        if (!reader->sink->event(reader->sink, event))
            return false;
    }
    return true;
}

static bool deliver(const void *record, const void *source, void *data)
{
    Reader *reader = data;
    Bytes header = { record, sizeof(uint64_t) };
    uint64_t word = bytes_u64(&header);
    TraceEvent event;
    if (!perf_record_decode(source, (Bytes){ record, word >> 48 }, &event)) {
        reader->damaged_records++;
        return true;
    }
    if (event.kind == TRACE_LOST && !event.time_ns && (uint32_t)word == PERF_RECORD_LOST_SAMPLES) {
        reader->lost_total += event.lost.count;
        return true;
    }
    if (event.kind == TRACE_LOST)
        reader->lost_count += event.lost.count;
    if (event.kind == TRACE_SAMPLE) {
        Bytes counts = perf_record_counts(source, (Bytes){ record, word >> 48 });
        if (counts.left)
            return deliver_group(reader, source, counts, &event);
    }
    return event.kind == TRACE_OTHER || reader->sink->event(reader->sink, &event);
}

static bool is_sampling(const PerfEvent *event)
{
    return !perf_event_is_tracepoint(event) &&
           !(event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY);
}

// A hardware event may belong to only one kind of core, so its CPUs prove nothing.
static void tell_scope(const Reader *reader, const PerfEvent *event)
{
    TraceSink *sink = reader->sink;
    bool suits_every_cpu =
        perf_event_is_tracepoint(event) || event->attr.type == PERF_TYPE_SOFTWARE;
    if (event->attr.enable_on_exec)
        sink->narrow(sink, TRACE_SCOPE_THREADS);
    if (suits_every_cpu && event->id_count && event->id_count < reader->events.online_cpus)
        sink->narrow(sink, TRACE_SCOPE_CPUS);
    if (event->attr.write_backward)
        sink->narrow(sink, TRACE_SCOPE_WRAPPED);
}

// By the first sample, even a pipe has described its events.
static void begin(Reader *reader)
{
    reader->has_begun = true;
    perf_events_number_namesakes(&reader->events);
    for (unsigned i = 0; i < reader->events.list->len; i++) {
        const PerfEvent *event = reader->events.list->pdata[i];
        TraceKind kind = is_sampling(event) ? TRACE_SAMPLE : event->tracepoint.kind;
        reader->sink->expect(reader->sink, kind);
        reader->has_switches |= kind == TRACE_SWITCH;
        if (kind != TRACE_OTHER)
            tell_scope(reader, event);
        if (kind == TRACE_SAMPLE && event->attr.sample_type & PERF_SAMPLE_STACK_USER &&
            !user_state_suits_perf_mask(event->attr.sample_regs_user))
            trace_warn(reader->sink,
                       "user stacks that perf copied for DWARF are unwound only for x86" HINT
                       "import the text of `perf script`, which unwinds them");
    }
}

static bool take_kernel_record(Reader *reader, uint32_t type, Bytes record)
{
    const PerfEvent *source = perf_events_find(&reader->events, record);
    if (!source) {
        reader->damaged_records++;
        return true;
    }
    if (type == PERF_RECORD_SAMPLE && !reader->has_begun)
        begin(reader);
    if (type == PERF_RECORD_SAMPLE && perf_event_is_tracepoint(source) &&
        source->tracepoint.kind == TRACE_OTHER) {
        reader->records_without_format += !source->has_format;
        return true;
    }
    uint64_t time_ns = perf_record_time(source, record);
    reader->last_ns = time_ns;
    return time_ns ? perf_order_add(reader->order, time_ns, record.at, record.left, source)
                   : deliver(record.at, source, reader);
}

static bool take_attr(Reader *reader, Bytes body)
{
    Bytes fields = body;
    bytes_u32(&fields); // the type
    Bytes attr = bytes_take_part(&body, bytes_u32(&fields) ?: PERF_ATTR_SIZE_VER0);
    return perf_events_add(&reader->events, attr, body, &reader->error);
}

// The threads that perf was told to trace, or one with the id -1.
static void take_thread_map(Reader *reader, Bytes body)
{
    if (bytes_u64(&body) && (int32_t)bytes_u64(&body) != -1)
        reader->sink->narrow(reader->sink, TRACE_SCOPE_THREADS);
}

static void take_event_update(Reader *reader, Bytes body)
{
    enum {
        UPDATE_NAME = 2
    };
    uint64_t type = bytes_u64(&body), id = bytes_u64(&body);
    PerfEvent *event = g_hash_table_lookup(reader->events.by_id, GSIZE_TO_POINTER(id));
    if (event && type == UPDATE_NAME)
        perf_event_rename(event, bytes_text(&body));
}

static bool take_feature(Reader *reader, uint64_t feature, Bytes section)
{
    if (feature == PERF_FEATURE_DIR_FORMAT && !reader->parts) {
        g_set_error(&reader->error, IMPORT_ERROR, 0,
                    "it is one part of a folder that `perf record --threads` made" HINT
                    "give the folder's name");
        return false;
    }
    return perf_feature_read(feature, section, &reader->events, reader->sink, &reader->error);
}

static bool take_record(uint32_t type, Bytes record, void *data)
{
    Reader *reader = data;
    if (type < PERF_TOOL_RECORD_ATTR)
        return take_kernel_record(reader, type, record);
    Bytes body = record;
    bytes_u64(&body);
    switch (type) {
    case PERF_TOOL_RECORD_FINISHED_ROUND:
        return perf_order_end_round(reader->order);
    case PERF_TOOL_RECORD_ATTR:
        return take_attr(reader, body);
    case PERF_TOOL_RECORD_THREAD_MAP:
        take_thread_map(reader, body);
        return true;
    case PERF_TOOL_RECORD_EVENT_UPDATE:
        take_event_update(reader, body);
        return true;
    case PERF_TOOL_RECORD_TRACING_DATA:
        return take_feature(reader, PERF_FEATURE_TRACING_DATA, record);
    case PERF_TOOL_RECORD_BUILD_ID:
        return take_feature(reader, PERF_FEATURE_BUILD_ID, record);
    case PERF_TOOL_RECORD_FEATURE: {
        uint64_t feature = bytes_u64(&body);
        return take_feature(reader, feature, body);
    }
    default:
        return true;
    }
}

static Section take_section(Bytes *bytes)
{
    uint64_t offset = bytes_u64(bytes);
    return (Section){ offset, bytes_u64(bytes) };
}

static GBytes *read_section(Reader *reader, Section section)
{
    if (section.size > trace_input_size(reader->input) ||
        !trace_input_seek(reader->input, section.offset))
        return NULL;
    return trace_input_read(reader->input, section.size);
}

static Bytes view(GBytes *bytes)
{
    return (Bytes){ g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes) };
}

static bool refuse_header(Reader *reader)
{
    g_set_error(&reader->error, IMPORT_ERROR, 0,
                "it is perf.data, but truncated or damaged before its first record" HINT
                "copy it again, in binary mode");
    return false;
}

static bool read_attrs(Reader *reader, const FileHeader *header)
{
    g_autoptr(GBytes) table = read_section(reader, header->attrs);
    if (!table || header->attr_size <= SECTION_BYTES || header->attr_size > header->attrs.size)
        return refuse_header(reader);
    uint64_t id_bytes = 0;
    for (Bytes rest = view(table); rest.left >= header->attr_size;) {
        Bytes attr = bytes_take_part(&rest, header->attr_size - SECTION_BYTES);
        Section section = take_section(&rest);
        g_autoptr(GBytes) ids = read_section(reader, section);
        if (!ids || (id_bytes += section.size) > trace_input_size(reader->input))
            return refuse_header(reader);
        if (!perf_events_add(&reader->events, attr, view(ids), &reader->error))
            return false;
    }
    return true;
}

// After the data comes a table of sections, one for each feature.
static bool read_features(Reader *reader, const FileHeader *header)
{
    Section entry = { header->data.offset + header->data.size, SECTION_BYTES };
    for (uint64_t feature = 0; feature <= PERF_FEATURE_LAST_KNOWN; feature++) {
        if (!(header->features >> feature & 1))
            continue;
        g_autoptr(GBytes) place = read_section(reader, entry);
        entry.offset += SECTION_BYTES;
        Bytes fields = place ? view(place) : (Bytes){ 0 };
        g_autoptr(GBytes) section = place ? read_section(reader, take_section(&fields)) : NULL;
        if (!section)
            reader->lacks_features = true;
        else if (!take_feature(reader, feature, view(section)))
            return false;
    }
    return true;
}

static bool lacks_formats(const PerfEvents *events)
{
    for (unsigned i = 0; i < events->list->len; i++) {
        const PerfEvent *event = events->list->pdata[i];
        if (perf_event_is_tracepoint(event) && !event->has_format)
            return true;
    }
    return false;
}

// Leaves the input at the first record, and gives the end of the last.
static bool open_file_form(Reader *reader, uint64_t *end)
{
    if (!trace_input_size(reader->input) && !trace_input_spool(reader->input, &reader->error))
        return false;
    Bytes fields = trace_input_peek(reader->input, FILE_HEADER_BYTES);
    bytes_take(&fields, PIPE_HEADER_BYTES);
    FileHeader header = { .attr_size = bytes_u64(&fields) };
    header.attrs = take_section(&fields);
    header.data = take_section(&fields);
    take_section(&fields);
    header.features = bytes_u64(&fields);
    if (fields.is_short || header.data.offset > trace_input_size(reader->input))
        return refuse_header(reader);
    // The size stays 0 in the file of a perf that was killed.
    reader->lacks_features = !header.data.size;
    *end = header.data.size ? header.data.offset + header.data.size : UINT64_MAX;
    if (!read_attrs(reader, &header) || (header.data.size && !read_features(reader, &header)))
        return false;
    if (lacks_formats(&reader->events) && trace_input_seek(reader->input, header.data.offset))
        perf_salvage_formats(reader->input, *end, &reader->events);
    return trace_input_seek(reader->input, header.data.offset) || refuse_header(reader);
}

static void warn_of_damage(Reader *reader, PerfStreamEnd end)
{
    TraceSink *sink = reader->sink;
    uint64_t position = trace_input_position(reader->input);
    if (end != PERF_STREAM_WHOLE && reader->parts)
        trace_warn(sink, "a file in the folder is truncated or damaged, and was read only in part");
    else if (end == PERF_STREAM_DAMAGED)
        trace_warn(sink, "the file is damaged near byte %" PRIu64 ", and was read only so far",
                   position);
    else if (end == PERF_STREAM_CUT)
        trace_warn(sink, "the file is truncated: its records end at byte %" PRIu64, position);
    if (reader->lacks_features)
        trace_warn(sink,
                   "the file is truncated before the build ids and the formats of tracepoints, "
                   "which perf writes last" HINT "end perf with Ctrl-C, and copy the whole file");
    if (reader->records_without_format)
        trace_warn(sink,
                   "%" PRIu64 " tracepoint records were left out: their formats are missing, and "
                   "their contents do not prove which events they are",
                   reader->records_without_format);
    if (reader->damaged_records)
        trace_warn(sink, "%" PRIu64 " damaged records were left out", reader->damaged_records);
}

// perf writes one CPU's buffer after another, so the end of a cut file lacks some CPUs.
static bool deliver_the_rest(Reader *reader, PerfStreamEnd end)
{
    if (end != PERF_STREAM_WHOLE && reader->has_switches) {
        if (perf_order_has_round(reader->order) && !reader->parts)
            return perf_order_finish_rounds(reader->order);
        reader->sink->narrow(reader->sink, TRACE_SCOPE_CUT);
    }
    return perf_order_finish(reader->order);
}

static bool read_file(Reader *reader)
{
    Bytes header = trace_input_peek(reader->input, PIPE_HEADER_BYTES);
    bytes_u64(&header); // the magic
    uint64_t end = UINT64_MAX;
    if (bytes_u64(&header) == PIPE_HEADER_BYTES)
        trace_input_skip(reader->input, PIPE_HEADER_BYTES);
    else if (!open_file_form(reader, &end))
        return false;
    PerfStreamEnd result = perf_stream_read(reader->input, end, take_record, reader);
    if (result == PERF_STREAM_WHOLE && reader->parts)
        result = perf_stream_read_parts(reader->parts, take_record, reader, &reader->last_ns);
    if (result == PERF_STREAM_STOPPED || !deliver_the_rest(reader, result))
        return !reader->error;
    if (reader->lost_total > reader->lost_count)
        reader->sink->event(reader->sink,
                            &(TraceEvent){ .kind = TRACE_LOST,
                                           .cpu = TRACE_UNKNOWN,
                                           .lost.count = reader->lost_total - reader->lost_count });
    warn_of_damage(reader, result);
    return trace_input_check(reader->input, &reader->error);
}

bool perf_parts_read(TraceInput *input, const GPtrArray *parts, TraceSink *sink, GError **error)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    Reader reader = { .input = input, .sink = sink, .parts = parts, .counts = counts };
    g_autoptr(PerfOrder) order = perf_order_new(MAX_UNSORTED_BYTES, deliver, &reader);
    reader.order = order;
    perf_events_init(&reader.events);
    bool is_read = read_file(&reader);
    perf_events_clear(&reader.events);
    if (!is_read)
        g_propagate_error(error, reader.error);
    return is_read;
}

bool perf_file_read(TraceInput *input, TraceSink *sink, GError **error)
{
    return perf_parts_read(input, NULL, sink, error);
}

// The header gives its own size, which tells the two forms apart.
bool perf_file_has_header(Bytes head)
{
    bytes_u64(&head); // the magic
    uint64_t size = bytes_u64(&head);
    return size == PIPE_HEADER_BYTES || (size > PIPE_HEADER_BYTES && size <= 4 * FILE_HEADER_BYTES);
}
