// Decodes the records that the kernel writes to perf's buffers. Each is given with its header.
#pragma once

#include "host/collect/import/perf_events.h"

// 0 where the record has no time.
uint64_t perf_record_time(const PerfEvent *source, Bytes record);

// The record of a tracepoint that lies inside a sample; empty if there is none.
Bytes perf_record_raw(const PerfEvent *source, Bytes record);

// Fails if the record is shorter than its fields. One that we have no use for is TRACE_OTHER. The
// event points into the record.
bool perf_record_decode(const PerfEvent *source, Bytes record, TraceEvent *event);

// The same for an entry of perf's table of build ids.
bool perf_record_decode_build_id(Bytes record, TraceEvent *event);
