#include "host/analysis/incident_list.h"
#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(incidents, "what went wrong and when, oldest first",
    ROWS(.compute = incident_list,
         .blind = UNLESS("SELECT 1 FROM usage WHERE wait_ns NOT NULL",
                         "lost time was not measured, so no incident could be found"),
         .when_empty = "no incident was found in this time"),
    LAYOUT(
        { "start_ns", "FROM", SHOW_OFFSET },
        { "duration_ns", "FOR", SHOW_PERIOD },
        { "severity", "SEVERITY" },
        { "code", "FINDING" },
        { "tenant", "TENANT" },
        { "culprit", "CULPRIT" },
        { "lost_fraction", "LOST" }),
    NO_DIFF, // it compares the findings
    NOT_IN_TOP,
    NOT_ON_PAGE,
    NO_METRICS);
