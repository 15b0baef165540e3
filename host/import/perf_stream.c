#include "host/import/perf_stream.h"

#include <zstd.h>

enum {
    HEADER_BYTES = 8,
    UNPACKED_BYTES = 256 * 1024
};

typedef struct {
    TraceInput *input;
    PerfRecordFunc *take;
    void *data;
    // One zstd stream runs through all the compressed records, and a record inside it may straddle
    // two of them.
    ZSTD_DStream *zstd;
    ZSTD_outBuffer unpacked;
} Stream;

// The size of the record at the front, or the size of a header where there is not even that.
static size_t record_size(Bytes front)
{
    return front.left < HEADER_BYTES ? HEADER_BYTES : bytes_u64(&front) >> 48;
}

static uint32_t record_type(Bytes record)
{
    return bytes_u32(&record);
}

static PerfStreamEnd take_unpacked(Stream *stream)
{
    Bytes rest = { stream->unpacked.dst, stream->unpacked.pos };
    for (size_t size; (size = record_size(rest)) <= rest.left;) {
        if (size < HEADER_BYTES)
            return PERF_STREAM_DAMAGED;
        Bytes record = bytes_take_part(&rest, size);
        if (!stream->take(record_type(record), record, stream->data))
            return PERF_STREAM_STOPPED;
    }
    memmove(stream->unpacked.dst, rest.at, rest.left);
    stream->unpacked.pos = rest.left;
    return PERF_STREAM_WHOLE;
}

static PerfStreamEnd unpack(Stream *stream, Bytes packed)
{
    if (!stream->zstd) {
        stream->zstd = ZSTD_createDStream();
        stream->unpacked = (ZSTD_outBuffer){ g_malloc(UNPACKED_BYTES), UNPACKED_BYTES };
    }
    ZSTD_inBuffer source = { packed.at, packed.left };
    PerfStreamEnd end = PERF_STREAM_WHOLE;
    for (bool is_full = false; end == PERF_STREAM_WHOLE && (is_full || source.pos < source.size);) {
        if (ZSTD_isError(ZSTD_decompressStream(stream->zstd, &stream->unpacked, &source)))
            return PERF_STREAM_DAMAGED;
        is_full = stream->unpacked.pos == stream->unpacked.size;
        end = take_unpacked(stream);
    }
    return end;
}

static PerfStreamEnd give(Stream *stream, uint32_t type, Bytes record)
{
    return stream->take(type, record, stream->data) ? PERF_STREAM_WHOLE : PERF_STREAM_STOPPED;
}

static PerfStreamEnd read_tracing_data(Stream *stream, uint32_t size)
{
    g_autoptr(GBytes) payload = trace_input_read(stream->input, size);
    if (!payload)
        return PERF_STREAM_CUT;
    return give(stream, PERF_TOOL_RECORD_TRACING_DATA,
                (Bytes){ g_bytes_get_data(payload, NULL), size });
}

static PerfStreamEnd read_record(Stream *stream, Bytes record)
{
    Bytes body = record;
    uint32_t type = (uint32_t)bytes_u64(&body);
    switch (type) {
    case PERF_TOOL_RECORD_COMPRESSED:
        return unpack(stream, body);
    case PERF_TOOL_RECORD_COMPRESSED2:
        return unpack(stream, bytes_take_part(&body, bytes_u64(&body)));
    case PERF_TOOL_RECORD_TRACING_DATA:
        return read_tracing_data(stream, bytes_u32(&body));
    case PERF_TOOL_RECORD_AUXTRACE:
        return trace_input_skip(stream->input, bytes_u64(&body)) ? PERF_STREAM_WHOLE
                                                                 : PERF_STREAM_CUT;
    default:
        return give(stream, type, record);
    }
}

// It stops early at the first record that begins at PAUSE or later.
static PerfStreamEnd read_records(Stream *stream, uint64_t end, uint64_t pause)
{
    PerfStreamEnd result = PERF_STREAM_WHOLE;
    while (result == PERF_STREAM_WHOLE && trace_input_position(stream->input) < MIN(end, pause)) {
        size_t size = record_size(trace_input_peek(stream->input, HEADER_BYTES));
        if (size < HEADER_BYTES)
            return PERF_STREAM_DAMAGED;
        Bytes front = trace_input_peek(stream->input, size);
        if (!front.left && end == UINT64_MAX)
            break;
        if (front.left < size) {
            // What there is of a compressed record still holds whole ones.
            if (record_type(front) == PERF_TOOL_RECORD_COMPRESSED)
                result = read_record(stream, front);
            return result == PERF_STREAM_STOPPED ? result : PERF_STREAM_CUT;
        }
        trace_input_skip(stream->input, size);
        result = read_record(stream, bytes_take_part(&front, size));
    }
    return result;
}

static void stream_clear(Stream *stream)
{
    ZSTD_freeDStream(stream->zstd);
    g_free(stream->unpacked.dst);
}

PerfStreamEnd perf_stream_read(TraceInput *input, uint64_t end, PerfRecordFunc *take, void *data)
{
    Stream stream = { input, take, data };
    PerfStreamEnd result = read_records(&stream, end, UINT64_MAX);
    stream_clear(&stream);
    return result;
}

typedef struct {
    Stream stream;
    uint64_t reached_ns;
    bool is_done;
} Part;

static Part *find_hindmost(Part *parts, size_t count)
{
    Part *hindmost = NULL;
    for (Part *part = parts; part < parts + count; part++) {
        if (!part->is_done && (!hindmost || part->reached_ns < hindmost->reached_ns))
            hindmost = part;
    }
    return hindmost;
}

PerfStreamEnd perf_stream_read_parts(const GPtrArray *inputs, PerfRecordFunc *take, void *data,
                                     const uint64_t *time_ns)
{
    enum {
        STEP_BYTES = 64 * 1024
    };
    g_autofree Part *parts = g_new(Part, inputs->len);
    for (unsigned i = 0; i < inputs->len; i++)
        parts[i] = (Part){ .stream = { inputs->pdata[i], take, data } };
    PerfStreamEnd worst = PERF_STREAM_WHOLE;
    for (Part *part; worst != PERF_STREAM_STOPPED && (part = find_hindmost(parts, inputs->len));) {
        uint64_t pause = trace_input_position(part->stream.input) + STEP_BYTES;
        PerfStreamEnd result = read_records(&part->stream, UINT64_MAX, pause);
        part->reached_ns = *time_ns;
        part->is_done =
            result != PERF_STREAM_WHOLE || trace_input_position(part->stream.input) < pause;
        worst = MAX(worst, result);
    }
    for (unsigned i = 0; i < inputs->len; i++)
        stream_clear(&parts[i].stream);
    return worst;
}
