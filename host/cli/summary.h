// Findings on standard output.
#pragma once

#include "host/analysis/analysis.h"
#include "host/output/output.h"

// The findings, then the tenants. As text it fits one screen; CSV has only the tenants.
bool summary_print(Analysis *analysis, Format format, GError **error);

// The findings view as text, which is paragraphs and not a grid.
bool summary_print_findings(Analysis *analysis, Table *findings, GError **error);
