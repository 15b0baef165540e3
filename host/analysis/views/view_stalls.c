#include "host/analysis/views/view.h"

#define PROOF META_HAS("stalls") " UNION ALL SELECT 1 FROM wait LIMIT 1"

// clang-format off
DEFINE_VIEW(stalls, "each wait or block of 20 ms or more, and who caused it",
    ROWS(.sql = view_stalls_sql, .has_long_tail = true,
         .blind = UNLESS(PROOF, "stalls were not measured"),
         .when_empty = "no wait or block took 20 ms"),
    LAYOUT(
        { "start_ns", "AT", SHOW_OFFSET },
        { "duration_ns", "LENGTH" },
        { "is_open", "ONGOING", .is_minor = true },
        { "tenant", "TENANT" },
        { "role", "ROLE", .is_minor = true },
        { "vcpu", "VCPU", .is_minor = true },
        { "cause", "CAUSE" },
        { "culprit", "CULPRIT" },
        { "process", "PROCESS" },
        { "function", "FUNCTION" },
        { "host_tid", "TID", .is_minor = true }),
    DIFF(
        PROOF,
        { "tenant", "cause", "culprit" },
        { { "duration_ns", "stalled_fraction" },
          { "duration_ns", "longest_ns", AS_PEAK },
          { EACH_ROW, "stalls_rate", PER_SECOND } },
        LAYOUT({ "tenant", "TENANT" }, { "cause", "CAUSE" }, { "culprit", "CULPRIT" },
               A_B_CHANGE("stalls_rate", "STALLS/S"), A_B_CHANGE("longest_ns", "LONGEST"))),
    IN_TOP("Stalls", 4),
    ON_PAGE,
    METRICS(
        { "virtprof_stall_duration_seconds", "How long each stall of 20 ms or more took.",
          { BY("tenant"), BY("cause") }, .where = "NOT is_open",
          HISTOGRAM("duration_ns", "1", "duration_ns", 50e6, 100e6, 250e6, 500e6, 1e9, 5e9) },
        { "virtprof_longest_stall_seconds",
          "The longest stall of the last five minutes, if it took 100 ms or more.",
          { BY("tenant"), BY("cause"), BY_ANY("culprit") }, SUMS("duration_ns"),
          .where = "duration_ns >= 100000000", .kind = FAMILY_PEAK }));
