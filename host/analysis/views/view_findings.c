#include "host/analysis/findings.h"
#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(findings, "what is wrong, the evidence, and what to do",
    ROWS(.compute = findings_compute),
    NO_LAYOUT, // it is shown as prose
    DIFF(
        "SELECT 1 FROM usage WHERE wait_ns NOT NULL LIMIT 1",
        { "code", "tenant", "culprit" },
        { { "impact_fraction", "impact_fraction", AS_PEAK } },
        LAYOUT({ "code", "FINDING" }, { "tenant", "TENANT" }, { "culprit", "CULPRIT" },
               A_B_CHANGE("impact_fraction", "IMPACT"))),
    NOT_IN_TOP, // top_page.c puts them ahead of a tenant's sections
    ON_PAGE,
    METRICS(
        { "virtprof_incident_impact_ratio",
          "The share of its time that an incident of the last five minutes cost a tenant.",
          { BY_ANY("tenant"), BY("code"), BY_ANY("culprit") }, SUMS("impact_fraction"),
          .kind = FAMILY_PEAK }));
