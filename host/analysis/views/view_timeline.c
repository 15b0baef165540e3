#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(timeline, "CPU, wait and quota in each interval",
    ROWS(.sql = view_timeline_sql),
    LAYOUT(
        { "start_ns", "FROM", SHOW_OFFSET },
        { "end_ns", "TO", SHOW_OFFSET },
        { "tenant", "TENANT" },
        { "cpu_ns", "CPU" },
        { "wait_ns", "WAIT" },
        { "quota_ns", "QUOTA" }),
    NO_DIFF,
    NOT_IN_TOP,
    NOT_ON_PAGE, // page_data.c gives its chart far fewer steps
    NO_METRICS);
