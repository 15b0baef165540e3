#include "host/analysis/views/view.h"

#define PROOF META_HAS("measures_unmaps")

// clang-format off
DEFINE_VIEW(unmaps, "who took pages away from each guest, and why",
    ROWS(.sql = view_unmaps_sql,
         .blind = UNLESS(PROOF, "unmaps were not measured"),
         .when_empty = "no page was taken from a guest"),
    LAYOUT(
        { "tenant", "TENANT" },
        { "cause", "CAUSE" },
        { "culprit", "CULPRIT" },
        { "process", "PROCESS", .is_minor = true },
        { "count", "COUNT" },
        { "bytes", "BYTES" }),
    DIFF(
        PROOF,
        { "tenant", "cause" },
        { { "bytes", "bytes_rate", PER_SECOND } },
        LAYOUT({ "tenant", "TENANT" }, { "cause", "CAUSE" }, A_B_CHANGE("bytes_rate", "B/S"))),
    IN_TOP("Pages taken away", 4),
    ON_PAGE,
    METRICS(
        { "virtprof_unmapped_bytes_total", "Guest memory that the host has unmapped.",
          { BY("tenant"), BY("cause") }, SUMS("bytes") }));
