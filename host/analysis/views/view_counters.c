#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(counters, "the events of -e, by tenant",
    ROWS(.sql = view_counters_sql,
         .blind = UNLESS("SELECT 1 FROM counter",
                         "events were not measured: that takes -e EVENT"),
         .when_empty = "no event occurred"),
    LAYOUT(
        { "event", "EVENT" },
        { "tenant", "TENANT" },
        { "count", "COUNT" },
        { "count", "PER_SECOND", SHOW_RATE },
        { "instructions_per_cycle", "IPC" },
        { "running_fraction", "COUNTED" }),
    DIFF(
        "SELECT 1 FROM counter LIMIT 1",
        { "tenant", "event" },
        { { "count", "count_rate", PER_SECOND } },
        LAYOUT({ "tenant", "TENANT" }, { "event", "EVENT" }, A_B_CHANGE("count_rate", "COUNT/S"))),
    IN_TOP("Counters", 4),
    ON_PAGE,
    NO_METRICS);
