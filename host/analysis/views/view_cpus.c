#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(cpus, "where each tenant ran and waited",
    ROWS(.sql = view_cpus_sql,
         .blind = UNLESS("SELECT 1 FROM placement", "time was not measured by CPU"),
         .when_empty = "nobody ran"),
    LAYOUT(
        { "cpu", "CPU" },
        { "tenant", "TENANT" },
        { "run_ns", "RUN", SHOW_LOAD },
        { "wait_ns", "WAIT", SHOW_LOAD },
        { "cpu_steal_ns", "CPU_STEAL", SHOW_LOAD, .is_minor = true }),
    NO_DIFF,
    NOT_IN_TOP,
    ON_PAGE,
    NO_METRICS);
