// The `findings` view, which judges only the worst incidents of a long window. After its rows come
// the other incidents that `serve` logged, which have no evidence and no advice.
#pragma once

#include "host/analysis/analysis.h"

Table *page_findings_list(Analysis *analysis, GError **error);
