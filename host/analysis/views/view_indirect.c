#include "host/analysis/views/view.h"

#define PROOF META_HAS("knows_indirect")

// clang-format off
DEFINE_VIEW(indirect, "the host's CPU time for each tenant's packets, writeback and page-in",
    ROWS(.sql = view_indirect_sql,
         .blind = UNLESS(PROOF, "the work done for tenants was not measured"),
         .when_empty = "the host did no work for a tenant"),
    LAYOUT(
        { "tenant", "TENANT" },
        { "kind", "WORK" },
        { "cpu_ns", "CPU", SHOW_LOAD },
        { "cpu_ns", "TIME", .is_minor = true }),
    DIFF(
        PROOF,
        { "tenant", "kind" },
        { { "cpu_ns", "cpu_fraction" } },
        LAYOUT({ "tenant", "TENANT" }, { "kind", "WORK" }, A_B_CHANGE("cpu_fraction", "CPU"))),
    IN_TOP("Work on its behalf", 3),
    ON_PAGE,
    METRICS(
        { "virtprof_indirect_cpu_seconds_total",
          "CPU time of the host's kernel on a tenant's behalf: softirqs, writeback and page-in.",
          { BY("tenant"), BY("kind") }, SUMS("cpu_ns") }));
