#include "host/analysis/findings.h"
#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(findings, "what is wrong, the evidence, and what to do",
    ROWS(.compute = findings_compute),
    NO_LAYOUT, // it is shown as prose
    NO_DIFF,
    NOT_IN_TOP,
    ON_PAGE,
    NO_METRICS);
