// The `functions` view.
#pragma once

#include "host/analysis/analysis.h"

Table *functions_compute(Analysis *analysis, GError **error);
