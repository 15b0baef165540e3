// Reads the "feature" sections of a perf.data file, which describe the events and the host.
#pragma once

#include "host/import/perf_events.h"

enum {
    PERF_FEATURE_TRACING_DATA = 1,
    PERF_FEATURE_BUILD_ID = 2,
    PERF_FEATURE_HOSTNAME = 3,
    PERF_FEATURE_OSRELEASE = 4,
    PERF_FEATURE_ARCH = 6,
    PERF_FEATURE_NRCPUS = 7,
    PERF_FEATURE_CPUDESC = 8,
    PERF_FEATURE_CMDLINE = 11,
    PERF_FEATURE_EVENT_DESC = 12,
    PERF_FEATURE_DIR_FORMAT = 24,
    PERF_FEATURE_LAST_KNOWN = PERF_FEATURE_DIR_FORMAT,
};

// Passes over a feature that we have no use for.
bool perf_feature_read(uint64_t feature, Bytes section, PerfEvents *events, TraceSink *sink,
                       GError **error);
