#include "host/analysis/views/view.h"

extern const char lost_blocked_sql[];

#define PROOF META_HAS("knows_blocked")

// clang-format off
DEFINE_VIEW(blocked, "why each tenant slept against its will, and because of whom",
    ROWS(.sql = view_blocked_sql,
         .blind = UNLESS(PROOF, "blocked time was not measured"),
         .when_empty = "nobody was blocked",
         .has_long_tail = true),
    LAYOUT(
        { "tenant", "TENANT" },
        { "role", "ROLE" },
        { "cause", "CAUSE" },
        { "blocked_ns", "BLOCKED", SHOW_LOAD },
        { "blocked_ns", "TIME", .is_minor = true },
        { "culprit", "CULPRIT" },
        { "thread", "THREAD" },
        { "function", "FUNCTION" }),
    DIFF(
        PROOF,
        { "tenant", "role", "cause", "culprit" },
        { { "blocked_ns", "blocked_fraction" } },
        LAYOUT({ "tenant", "TENANT" }, { "role", "ROLE" }, { "cause", "CAUSE" },
               { "culprit", "CULPRIT" }, A_B_CHANGE("blocked_fraction", "BLOCKED"))),
    IN_TOP("Blocked", 4),
    ON_PAGE,
    METRICS(
        { "virtprof_blocked_seconds_total",
          "Time that a tenant's threads slept against their will, by cause.",
          { BY("tenant"), BY("role"), BY("cause") }, SUMS("lost_ns"), .sql = lost_blocked_sql },
        { "virtprof_blocked_blame_seconds_total",
          "Time that a victim was blocked because of one of its largest culprits.",
          { { "victim", "tenant" }, BY("culprit"), BY("cause") }, SUMS("lost_ns"), .sql = lost_blocked_sql,
          .is_selective = true }));
