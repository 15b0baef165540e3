// Applies the rules to the window, and then to each of its worst incidents.
#pragma once

#include "host/analysis/findings/rule.h"

// It ends with NULL.
extern const Rule *const all_rules[];

// Gives Findings, those that were replaced too. What was left unjudged becomes a warning of TABLE.
// The recording's window moves meanwhile, so no statement may be running.
GPtrArray *judge_window(Analysis *analysis, bool with_notes, Table *table, GError **error);
