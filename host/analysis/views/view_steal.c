#include "host/analysis/views/view.h"

// The cause, with a wait for a CPU limit as `quota` whoever's limit it is. Alerts match that.
#define PLAIN_CAUSE "iif(cause = 'shared-quota', 'quota', cause)"

#define PROOF "SELECT 1 FROM usage WHERE wait_ns NOT NULL LIMIT 1"

// clang-format off
DEFINE_VIEW(steal, "who or what kept each tenant waiting",
    ROWS(.sql = view_steal_sql,
         .blind = UNLESS(PROOF, "waits were not measured"),
         .when_empty = "nobody waited"),
    LAYOUT(
        { "victim", "VICTIM" },
        { "role", "ROLE" },
        { "cause", "CAUSE" },
        { "culprit", "CULPRIT" },
        { "wait_ns", "WAIT", SHOW_LOAD },
        { "wait_ns", "TIME", .is_minor = true }),
    DIFF(
        PROOF,
        { "victim", "role", "cause", "culprit" },
        { { "wait_ns", "wait_fraction" } },
        LAYOUT({ "victim", "VICTIM" }, { "role", "ROLE" }, { "cause", "CAUSE" },
               { "culprit", "CULPRIT" }, A_B_CHANGE("wait_fraction", "WAIT")),
        // Older recordings and imports do not say whose limit a tenant waited for.
        .lacks_detail = "SELECT 1 FROM usage"
                        " WHERE quota_ns > 0 AND NOT EXISTS (SELECT * FROM throttle) LIMIT 1",
        .coarse_columns = "victim, role, " PLAIN_CAUSE " AS cause,"
                          " iif(cause = 'shared-quota', NULL, culprit) AS culprit, wait_ns"),
    IN_TOP("Culprits", 5),
    ON_PAGE,
    METRICS(
        { "virtprof_wait_seconds_total", "Time that a tenant's threads waited for a CPU, by cause.",
          { { "tenant", "victim" }, BY("role"), { "cause", PLAIN_CAUSE } }, SUMS("wait_ns"),
          .is_leading = true },
        { "virtprof_blame_seconds_total",
          "Time that a victim waited while one of its largest culprits ran.",
          { BY("victim"), BY("culprit") }, SUMS("wait_ns"), .is_selective = true,
          .where = "cause IS NOT 'shared-quota' OR culprit_key IS NOT victim_key",
          .is_leading = true }));
