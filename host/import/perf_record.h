// Decodes the records that the kernel writes to perf's buffers. Each is given with its header.
#pragma once

#include "host/import/perf_events.h"

// 0 where the record has no time.
uint64_t perf_record_time(const PerfEvent *source, Bytes record);

// The record of a tracepoint that lies inside a sample; empty if there is none.
Bytes perf_record_raw(const PerfEvent *source, Bytes record);

// The counts of its group that a sample carries, as under `-e {cycles,instructions}:S`. Each call
// takes one off COUNTS, and fails when there are no more.
Bytes perf_record_counts(const PerfEvent *source, Bytes record);
bool perf_record_take_count(const PerfEvent *source, Bytes *counts, uint64_t *id, uint64_t *count);

// Fails if the record is shorter than its fields. One that we have no use for is TRACE_OTHER. The
// event points into the record.
bool perf_record_decode(const PerfEvent *source, Bytes record, TraceEvent *event);

// The same for an entry of perf's table of build ids.
bool perf_record_decode_build_id(Bytes record, TraceEvent *event);
