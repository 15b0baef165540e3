// Puts perf's records in order of time. perf writes one CPU's buffer after another, and marks the
// end of each round of them; so the file is a series of sorted runs, which we merge.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct PerfOrder PerfOrder;

// TAG is what came with the record. Returning false stops all further deliveries.
typedef bool PerfDeliverFunc(const void *record, const void *tag, void *data);

// Where more than LIMIT_BYTES are held, the oldest half goes out though it may be early.
PerfOrder *perf_order_new(size_t limit_bytes, PerfDeliverFunc *deliver, void *data);
void perf_order_free(PerfOrder *order);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PerfOrder, perf_order_free)

// Each of these returns false once a delivery has. The record is copied.
bool perf_order_add(PerfOrder *order, uint64_t time_ns, const void *record, size_t size,
                    const void *tag);
bool perf_order_end_round(PerfOrder *order);
bool perf_order_finish(PerfOrder *order);

// For a file that is cut: delivers only what came before the end of its last round, and so is there
// for every CPU. It must have had a round with records.
bool perf_order_has_round(const PerfOrder *order);
bool perf_order_finish_rounds(PerfOrder *order);
