#include "host/analysis/views/view.h"

extern const char wait_histogram_sql[];

#define PROOF META_HAS("stalls") " UNION ALL SELECT 1 FROM wait LIMIT 1"

// clang-format off
DEFINE_VIEW(waits, "how long each tenant's single waits for a CPU took",
    ROWS(.sql = view_waits_sql,
         .blind = UNLESS(PROOF, "single waits were not measured"),
         .when_empty = "nobody waited"),
    LAYOUT(
        { "tenant", "TENANT" },
        { "role", "ROLE" },
        { "waits", "WAITS/S", SHOW_RATE },
        { "wait_p50_ns", "P50" },
        { "wait_p99_ns", "P99" },
        { "wait_max_ns", "MAX" },
        { "stalls", "STALLS", .is_minor = true }),
    DIFF(
        PROOF,
        { "tenant", "role" },
        { { "wait_max_ns", "wait_max_ns", AS_PEAK },
          { "wait_p99_ns", "wait_p99_ns", AS_TYPICAL },
          { "wait_p50_ns", "wait_p50_ns", AS_TYPICAL },
          { "waits", "waits_rate", PER_SECOND } },
        LAYOUT({ "tenant", "TENANT" }, { "role", "ROLE" }, A_B_CHANGE("wait_p99_ns", "P99"),
               A_B_CHANGE("wait_max_ns", "MAX"))),
    IN_TOP("Waits", 4),
    ON_PAGE,
    METRICS(
        // Powers of two are edges of the stored buckets, so the counts are exact.
        { "virtprof_wait_duration_seconds", "How long each wait for a CPU took.",
          { BY("tenant"), BY("role") }, .sql = wait_histogram_sql,
          HISTOGRAM("high_ns", "count", "wait_ns",
                    1 << 16, 1 << 18, 1 << 20, 1 << 22, 1 << 24, 1 << 26) }));
