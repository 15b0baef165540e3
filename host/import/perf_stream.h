// Splits the data of a perf.data file into records, and unpacks those that are compressed.
#pragma once

#include "host/import/trace_input.h"

// The records that the perf tool adds to the kernel's.
enum {
    PERF_TOOL_RECORD_ATTR = 64,
    PERF_TOOL_RECORD_TRACING_DATA = 66,
    PERF_TOOL_RECORD_BUILD_ID = 67,
    PERF_TOOL_RECORD_FINISHED_ROUND = 68,
    PERF_TOOL_RECORD_AUXTRACE = 71,
    PERF_TOOL_RECORD_THREAD_MAP = 73,
    PERF_TOOL_RECORD_EVENT_UPDATE = 78,
    PERF_TOOL_RECORD_FEATURE = 80,
    PERF_TOOL_RECORD_COMPRESSED = 81,
    PERF_TOOL_RECORD_COMPRESSED2 = 83,
};

typedef enum {
    PERF_STREAM_WHOLE,
    PERF_STREAM_CUT,
    PERF_STREAM_DAMAGED,
    PERF_STREAM_STOPPED,
} PerfStreamEnd;

// RECORD has its header, except that tracing data comes as the payload alone. Returning false stops
// the reading.
typedef bool PerfRecordFunc(uint32_t type, Bytes record, void *data);

// Reads from the input's position up to END, or with UINT64_MAX to the end of the input.
PerfStreamEnd perf_stream_read(TraceInput *input, uint64_t end, PerfRecordFunc *take, void *data);

// Reads the TraceInputs that `perf record --threads` wrote side by side, in steps that keep
// them abreast: TAKE must leave the time of each record in *TIME_NS. A part that is cut or damaged
// does not stop the others.
PerfStreamEnd perf_stream_read_parts(const GPtrArray *inputs, PerfRecordFunc *take, void *data,
                                     const uint64_t *time_ns);
