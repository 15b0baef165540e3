// Sums the exits of a detail period by tenant and reason. An exit that is open at a reading is
// entered as far as it has got, and taken out again at the next, when its counts may have it.
#pragma once

#include "host/ledger/state.h"
#include "host/recording/writer.h"

typedef struct ExitSums ExitSums;

ExitSums *exit_sums_new(Writer *writer);
void exit_sums_free(ExitSums *sums);

// COUNT is 1 to enter an open exit, and -1 to take it out.
void exit_sums_add_open(ExitSums *sums, RowId tenant, NameId reason, const ExitTimes *times,
                        int count);

// Adds what COUNTS have gained since they were BEFORE.
void exit_sums_add_counts(ExitSums *sums, RowId tenant, NameId reason, const ExitCounts *counts,
                          const ExitCounts *before);

// Adds the rows. A sum that has come out below zero is carried into the next period.
void exit_sums_flush(ExitSums *sums);
