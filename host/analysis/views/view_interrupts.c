#include "host/analysis/views/view.h"

#define PROOF META_HAS("knows_interrupts") " UNION ALL SELECT 1 FROM interrupt LIMIT 1"

// clang-format off
DEFINE_VIEW(interrupts, "interrupt time inside each tenant's run time",
    ROWS(.sql = view_interrupts_sql,
         .blind = UNLESS(PROOF, "interrupts were not measured"),
         .when_empty = "no interrupt cut into a tenant"),
    LAYOUT(
        { "tenant", "TENANT" },
        { "cpu", "CPU" },
        { "hard_ns", "HARD", SHOW_LOAD },
        { "soft_ns", "SOFT", SHOW_LOAD }),
    DIFF(
        PROOF,
        { "tenant" },
        { { "hard_ns", "hard_fraction" }, { "soft_ns", "soft_fraction" } },
        LAYOUT({ "tenant", "TENANT" }, A_B_CHANGE("hard_fraction", "HARD"),
               A_B_CHANGE("soft_fraction", "SOFT"))),
    IN_TOP("Interrupts", 4),
    ON_PAGE,
    NO_METRICS);
