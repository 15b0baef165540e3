#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(processes, "samples by process",
    ROWS(.sql = view_processes_sql, OF_SAMPLES, .when_empty = "there are no samples"),
    LAYOUT(
        { "samples_fraction", "SHARE" },
        { "samples", "SAMPLES" },
        { "tenant", "TENANT" },
        { "container", "CONTAINER", .is_minor = true },
        { "process", "PROCESS" },
        { "host_pid", "HOST_PID" },
        { "pid", "PID" },
        { "user", "USER" }),
    NO_DIFF,
    NOT_IN_TOP,
    ON_PAGE,
    NO_METRICS);
