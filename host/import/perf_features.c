#include "host/import/perf_features.h"

#include "host/import/perf_record.h"

static const char *take_string(Bytes *section)
{
    Bytes padded = bytes_take_part(section, bytes_u32(section));
    return bytes_text(&padded);
}

static void read_build_ids(Bytes section, TraceSink *sink)
{
    TraceEvent event;
    for (Bytes header = section; section.left; header = section) {
        Bytes record = bytes_take_part(&section, bytes_u64(&header) >> 48);
        if (!perf_record_decode_build_id(record, &event) || !sink->event(sink, &event))
            return;
    }
}

// The events are described in the order of their attributes.
static void read_event_names(Bytes section, PerfEvents *events)
{
    uint32_t count = bytes_u32(&section);
    uint32_t attr_size = bytes_u32(&section);
    for (uint32_t i = 0; i < MIN(count, events->list->len); i++) {
        PerfEvent *event = events->list->pdata[i];
        bytes_take(&section, attr_size);
        uint32_t id_count = bytes_u32(&section);
        const char *name = take_string(&section);
        bytes_take_array(&section, id_count, sizeof(uint64_t));
        perf_event_rename(event, name);
    }
}

// Nothing but perf's command line tells of a cgroup or a filter.
static void read_command_line(Bytes section, PerfEvents *events, TraceSink *sink)
{
    for (uint32_t count = bytes_u32(&section); count && !section.is_short; count--) {
        const char *word = take_string(&section);
        if (g_str_equal(word, "--"))
            return;
        events->has_cgroups |= g_str_has_prefix(word, "-G") || g_str_has_prefix(word, "--cgroup");
        if (events->has_cgroups || g_str_has_prefix(word, "--filter"))
            sink->narrow(sink, TRACE_SCOPE_FILTERED);
    }
}

bool perf_feature_read(uint64_t feature, Bytes section, PerfEvents *events, TraceSink *sink,
                       GError **error)
{
    static const char *const keys[] = {
        [PERF_FEATURE_HOSTNAME] = "hostname",
        [PERF_FEATURE_OSRELEASE] = "kernel",
        [PERF_FEATURE_ARCH] = "machine",
        [PERF_FEATURE_CPUDESC] = "cpu_model",
    };
    switch (feature) {
    case PERF_FEATURE_TRACING_DATA:
        return perf_events_bind_formats(events, section, error);
    case PERF_FEATURE_BUILD_ID:
        read_build_ids(section, sink);
        return true;
    case PERF_FEATURE_EVENT_DESC:
        read_event_names(section, events);
        return true;
    case PERF_FEATURE_NRCPUS:
        bytes_u32(&section); // those that are possible
        events->online_cpus = bytes_u32(&section);
        sink->count_cpus(sink, events->online_cpus);
        return true;
    case PERF_FEATURE_CMDLINE:
        read_command_line(section, events, sink);
        return true;
    default:
        if (feature < G_N_ELEMENTS(keys) && keys[feature])
            sink->describe(sink, keys[feature], take_string(&section));
        return true;
    }
}
