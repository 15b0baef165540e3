// The events that a perf.data file was recorded with, and which of them each record belongs to.
#pragma once

#include "host/import/bytes.h"
#include "host/import/tracepoint.h"

#include <linux/perf_event.h>

typedef struct {
    struct perf_event_attr attr; // as much of it as we know
    const char *name;            // interned
    size_t id_count;             // perf opens it once for each CPU and thread that it traces
    bool has_format;
    Tracepoint tracepoint;
} PerfEvent;

typedef struct {
    GPtrArray *list;      // of PerfEvent
    GHashTable *by_id;    // from a sample's id
    bool has_cgroups;     // perf repeats an event for each cgroup that it is to count in
    uint32_t online_cpus; // of the host; 0 if unknown
} PerfEvents;

void perf_events_init(PerfEvents *events);
void perf_events_clear(PerfEvents *events);

// ATTR may be shorter or longer than ours. IDS are 64 bits each.
bool perf_events_add(PerfEvents *events, Bytes attr, Bytes ids, GError **error);

// Gives an event the name that the file has for it.
void perf_event_rename(PerfEvent *event, const char *name);

// Numbers the events that repeat an earlier one's name, as in "cycles#2", to keep them apart.
void perf_events_number_namesakes(PerfEvents *events);

// The event of a record, given with its header; NULL if there is none.
PerfEvent *perf_events_find(const PerfEvents *events, Bytes record);

// Reads the formats in perf's "tracing data", and binds those of our events that have one there.
// A format that is damaged in a way that matters is refused by name.
bool perf_events_bind_formats(PerfEvents *events, Bytes tracing_data, GError **error);

static inline bool perf_event_is_tracepoint(const PerfEvent *event)
{
    return event->attr.type == PERF_TYPE_TRACEPOINT;
}
