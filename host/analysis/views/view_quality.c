#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(quality, "what was lost, and our own cost",
    ROWS(.sql = view_quality_sql),
    LAYOUT(
        { "what", "WHAT" },
        { "count", "COUNT", .of = "what" }),
    NO_DIFF,
    NOT_IN_TOP,
    ON_PAGE,
    METRICS(
        { "virtprof_own_cpu_seconds_total", "CPU time of virtprof's own processes.",
          SUMS("count"), .where = "what = 'own_cpu_ns'" },
        { "virtprof_own_peak_memory_bytes", "The most memory that virtprof has had resident.",
          SUMS("count"), .where = "what = 'own_peak_memory_bytes'" },
        { "virtprof_quality_total", "Losses and overflows: the counts in the quality view.",
          { BY("what") }, SUMS("count"),
          .where = "what NOT GLOB '*_ns' AND what NOT GLOB '*_bytes'" }));
