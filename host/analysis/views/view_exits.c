#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(exits, "VM exits by reason, and what they cost",
    ROWS(.sql = view_exits_sql, .obeys_exit = true,
         .blind = "SELECT 'exits were not measured' WHERE NOT EXISTS (SELECT * FROM exit)"
                  " AND NOT EXISTS (SELECT * FROM budget WHERE guest_ns NOT NULL)"
                  " AND EXISTS (SELECT * FROM shown WHERE kind = 'vm' AND id IN present)",
         .when_empty = "no VM left its guest"),
    LAYOUT(
        { "tenant", "TENANT" },
        { "reason", "REASON" },
        { "count", "EXITS/S", SHOW_RATE },
        { "handling_ns", "HANDLING", SHOW_LOAD },
        { "handling_p50_ns", "P50" },
        { "handling_p99_ns", "P99" },
        { "wait_ns", "WAIT", SHOW_LOAD, .is_minor = true },
        { "sleep_ns", "SLEEP", SHOW_LOAD, .is_minor = true },
        { "count", "COUNT", .is_minor = true }),
    DIFF(
        "SELECT handling_ns FROM exit LIMIT 1",
        { "tenant", "reason" },
        { { "handling_ns", "handling_fraction" }, { "count", "exits_rate", PER_SECOND } },
        LAYOUT({ "tenant", "TENANT" }, { "reason", "REASON" }, A_B_CHANGE("exits_rate", "EXITS/S"),
               A_B_CHANGE("handling_fraction", "CPU"))),
    IN_TOP("Exits", 5),
    ON_PAGE,
    METRICS(
        { "virtprof_exits_total", "VM exits.",
          { BY("tenant"), BY("reason") }, SUMS("count") },
        { "virtprof_exit_handling_seconds_total", "Time that the host ran to handle VM exits.",
          { BY("tenant"), BY("reason") }, SUMS("handling_ns") }));
