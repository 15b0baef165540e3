#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(interrupts, "interrupt time inside each tenant's run time",
    ROWS(.sql = view_interrupts_sql, .when_empty = "interrupts were not measured"),
    LAYOUT(
        { "tenant", "TENANT" },
        { "cpu", "CPU" },
        { "hard_ns", "HARD", SHOW_LOAD },
        { "soft_ns", "SOFT", SHOW_LOAD }),
    DIFF(
        "SELECT 1 FROM interrupt LIMIT 1",
        { "tenant" },
        { { "hard_ns", "hard_fraction" }, { "soft_ns", "soft_fraction" } },
        LAYOUT({ "tenant", "TENANT" }, A_B_CHANGE("hard_fraction", "HARD"),
               A_B_CHANGE("soft_fraction", "SOFT"))),
    IN_TOP("Interrupts", 4),
    ON_PAGE,
    NO_METRICS);
