// Findings as text for people.
#pragma once

#include "host/analysis/table.h"

// Adds the escaped lines of one finding to LINES, which frees them. Sentences are wrapped to WIDTH
// (0 is no limit); the command never is, so that it can be pasted.
void prose_add_finding(GPtrArray *lines, const Table *findings, size_t row, unsigned width);
