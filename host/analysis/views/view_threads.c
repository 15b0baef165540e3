#include "host/analysis/views/view.h"

#define PROOF META_HAS("knows_threads")

// clang-format off
DEFINE_VIEW(threads, "CPU and wait of the busiest threads",
    ROWS(.sql = view_threads_sql, .obeys_process = true, .has_long_tail = true,
         .blind = UNLESS(PROOF, "threads were not measured"), .when_empty = "no thread ran"),
    LAYOUT(
        { "tenant", "TENANT" },
        { "process", "PROCESS" },
        { "thread", "THREAD" },
        { "host_tid", "HOST_TID" },
        { "role", "ROLE" },
        { "cpu_ns", "CPU", SHOW_LOAD },
        { "wait_ns", "WAIT", SHOW_LOAD }),
    DIFF(
        PROOF,
        { "tenant", "process", "thread" },
        { { "cpu_ns", "cpu_fraction" }, { "wait_ns", "wait_fraction" } },
        LAYOUT({ "tenant", "TENANT" }, { "process", "PROCESS", .is_minor = true },
               { "thread", "THREAD" }, A_B_CHANGE("cpu_fraction", "CPU"),
               A_B_CHANGE("wait_fraction", "WAIT"))),
    IN_TOP("Threads", 5),
    ON_PAGE,
    NO_METRICS);
